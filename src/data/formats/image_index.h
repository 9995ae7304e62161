// Listing a large data set takes a pass over all its folders or shards, so the result is cached. A
// cached index is used only if every source still has the size and times that it had before it was
// read. An index is not cached while a source is so fresh that a second change could leave the same
// times, which would make a stale index look valid.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// Many short strings in one block of memory, which is compact and can be cached as raw bytes.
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
  /// This is set if a source changed so recently that a further change might leave the same stamp.
  bool unsettled = false;

  /// Records the stamp of a file or folder. Call it before reading, so that a change during the
  /// read is noticed.
  void watch(const std::filesystem::path& path);
  /// Records a file that only Residua writes, which may be fresh without making the index
  /// unsettled.
  void watch_own(const std::filesystem::path& path);
  void append(const Sources& more);
  [[nodiscard]] bool unchanged() const;
};

/// All that a pass over a data set learns.
struct ImageIndex {
  /// These are the images' own files, or the shards that hold them.
  TextList files = {};
  /// This is empty unless the images are in shards.
  std::vector<Place> places = {};
  std::vector<std::int32_t> labels = {};
  /// The class names are indexed by label.
  TextList names = {};
  Sources sources = {};
};

/// Returns the index cached under `key` if its sources are unchanged. Otherwise calls `build`, and
/// caches the result.
[[nodiscard]] ImageIndex cached_index(const std::string& key,
                                      const std::function<ImageIndex()>& build);

/// Returns the part of a cache key that identifies the files, independently of the working
/// directory.
[[nodiscard]] std::string key_for(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
