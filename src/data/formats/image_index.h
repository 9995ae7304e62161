// Listing a large data set takes a pass over all its folders or shards, so the result is cached. A
// cached index is used only if every source still has the size and times that it had before it was
// read. An index is not cached while a source is so fresh that a second change could leave the same
// times, which would make a stale index look valid.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/binary.h"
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

  void for_each_array(const auto& visit) {
    visit(letters);
    visit(ends);
  }
};

/// Numbers distinct texts in the order in which they are first seen.
struct Vocabulary {
  std::int32_t number_of(const std::string& text) {
    const auto [entry, added] = numbers.try_emplace(text, texts.size());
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

  void for_each_array(const auto& visit) {
    paths.for_each_array(visit);
    visit(stamps);
  }
};

/// All that a pass over shards learns.
struct ImageIndex {
  /// These are the shards, or their unpacked copies.
  TextList files = {};
  std::vector<Place> places = {};
  std::vector<std::int32_t> labels = {};
  /// The class names are indexed by label.
  TextList names = {};
  /// The names of the images in the shards that belong to no sample.
  TextList unused_images = {};
  Sources sources = {};

  void for_each_array(const auto& visit) {
    for (TextList* list : {&files, &names, &unused_images}) list->for_each_array(visit);
    visit(places);
    visit(labels);
    sources.for_each_array(visit);
  }
};

/// These two store and fetch the bytes of an index's arrays, each after its length.
void store_index(const std::string& key, const std::vector<std::string_view>& arrays);
[[nodiscard]] std::optional<std::string> stored_index(const std::string& key);

/// Returns the index cached under `key` if its sources are unchanged. Otherwise calls `build`, and
/// caches the result.
template <class Listing>
[[nodiscard]] Listing cached_index(const std::string& key, const std::function<Listing()>& build) {
  Listing index;
  if (const std::optional<std::string> stored = stored_index(key)) {
    // The cache has checked that these are the bytes that were stored.
    std::string_view rest = *stored;
    index.for_each_array([&]<class Array>(Array& array) {
      const auto length = number_at<std::size_t>(rest);
      array = values_in<Array>(rest.substr(sizeof length, length));
      rest = rest.substr(sizeof length + length);
    });
    if (index.sources.unchanged()) return index;
  }
  index = build();
  std::vector<std::string_view> arrays;
  index.for_each_array([&](const auto& array) { arrays.push_back(bytes_in(array)); });
  if (!index.sources.unsettled) store_index(key, arrays);
  return index;
}

/// Returns the part of a cache key that identifies the files, independently of the working
/// directory.
[[nodiscard]] std::string key_for(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
