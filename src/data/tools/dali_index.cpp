#include "data/tools/dali_index.h"

#include <atomic>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "data/formats/folders.h"
#include "data/formats/records.h"
#include "data/split.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

void collect_records(const fs::path& folder, bool with_splits, Paths& shards) {
  const FolderListing listing = list_folder(folder);
  for (const std::string& name : listing.files) {
    if (is_record_file(name)) shards.push_back(folder / name);
  }
  for (const std::string& name : listing.folders) {
    if (with_splits && split_named(name)) collect_records(folder / name, false, shards);
  }
}

/// Returns the number of records.
Index write_index(const fs::path& shard, const fs::path& index) {
  const InputFile file(shard);
  ReadAhead reader(file);
  std::string text;
  Index records = 0;
  tfrecord::walk(file, reader, [&](const Place& place) {
    if (place.length == tfrecord::header_bytes) {
      const auto cause = data_error_from(
          [&] { std::ignore = tfrecord::payload_of(reader.view(place.offset, place.length)); });
      fail_data(
          in_file(fmt::format("{}, record {} at byte {}", file.name(), records, place.offset)),
          "{}.", cause.value_or("the record is damaged"),
          Remedy("DALI needs whole, uncompressed TFRecord files."));
    }
    text += tfrecord::index_line(place);
    ++records;
  });
  write_file_atomically(index, {text});
  return records;
}

}  // namespace

DaliIndexPlan plan_dali_indexes(const fs::path& path, const std::optional<fs::path>& out) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  Paths shards;
  if (is_folder) {
    collect_records(path, /*with_splits=*/true, shards);
  } else {
    shards = fs::exists(path, ignored) ? Paths{path} : files_matching(path.string());
  }
  if (shards.empty())
    fail_data(in_file(path), "found no TFRecord files.", Remedy("Check the path."));

  Paths indexes;
  if (out && out->extension() == ".idx" && shards.size() == 1) {
    indexes = {*out};
  } else {
    const fs::path folder =
        out.value_or((is_folder ? path : shards.front().parent_path()) / "idx_files");
    for (const fs::path& shard : shards)
      indexes.push_back(folder / (shard.filename().string() + ".idx"));
  }
  if (std::set(indexes.begin(), indexes.end()).size() < shards.size()) {
    fail_usage(in_file(path), "files in different folders have the same name.",
               Remedy("Index one folder at a time."));
  }
  return {shards, indexes};
}

WrittenIndexes write_dali_indexes(const DaliIndexPlan& plan, const Notices& notices) {
  if (plan.indexes.front().has_parent_path())
    create_folder(plan.indexes.front().parent_path(), "out");
  check_writable(plan.indexes.front(), "out");
  std::atomic<Index> records = 0;
  ProgressCounter progress(notices, "indexing shards", std::ssize(plan.shards));
  parallel_parts(std::ssize(plan.shards), [&](Index i) {
    records += write_index(plan.shards[i], plan.indexes[i]);
    progress.advance();
  });
  return {plan.indexes, records};
}

}  // namespace residua
