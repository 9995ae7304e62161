#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// Many short texts in one block of memory.
struct TextList {
  std::string letters;
  std::vector<Index> ends;

  [[nodiscard]] Index size() const { return std::ssize(ends); }

  [[nodiscard]] std::string_view operator[](Index i) const {
    const Index begin = i == 0 ? 0 : ends[i - 1];
    return std::string_view(letters).substr(begin, ends[i] - begin);
  }

  void push_back(std::string_view text) { ends.push_back(std::ssize(letters.append(text))); }

  void append(const TextList& more) {
    for (const Index end : more.ends) ends.push_back(std::ssize(letters) + end);
    letters += more.letters;
  }

  [[nodiscard]] std::vector<std::string> strings() const {
    std::vector<std::string> all;
    all.reserve(size());
    for (Index i = 0; i < size(); ++i) all.emplace_back((*this)[i]);
    return all;
  }
};

/// Numbers distinct texts in the order in which they are first seen.
struct Vocabulary {
  std::int32_t number_of(const std::string& text) {
    const auto [entry, added] = numbers.emplace(text, texts.size());
    if (added) texts.push_back(text);
    return entry->second;
  }

  std::map<std::string, std::int32_t> numbers;
  TextList texts;
};

/// Where an image's record lies in a shard.
struct Place {
  Index offset = 0;
  std::uint32_t length = 0;
  std::uint32_t shard = 0;
};

/// The files and folders that an index was made from, as they were then.
struct Sources {
  TextList paths = {};
  std::vector<std::uint64_t> stamps = {};
  /// One changed so recently that a further change might leave the same stamp.
  bool unsettled = false;

  /// Call it before reading the file or folder.
  void watch(const std::filesystem::path& path);
  /// For a file that only we write.
  void watch_own(const std::filesystem::path& path);
  void append(const Sources& more);
  [[nodiscard]] bool unchanged() const;
};

/// What it takes a pass over a data set to learn.
struct ImageIndex {
  /// The images' files, or the shards that hold their bytes.
  TextList files = {};
  /// Empty unless there are shards.
  std::vector<Place> places = {};
  std::vector<std::int32_t> labels = {};
  /// By label.
  TextList names = {};
  Sources sources = {};
};

/// The index kept under `key`, unless its sources have changed. Otherwise `build`'s, which is kept.
[[nodiscard]] ImageIndex cached_index(const std::string& key,
                                      const std::function<ImageIndex()>& build);

/// The part of a key that says which files are meant, wherever the current folder is.
[[nodiscard]] std::string key_for(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
