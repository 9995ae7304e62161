// Indexing TFRecord shards needs each record's place and label, but not its image. So labels are
// read from the two ends of a record, without checksums, and places come from DALI's index if there
// is a valid one. A label only becomes a class once a record that bears it has passed its
// checksums, so damage cannot invent a class.
#include "data/formats/records.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/classes.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// For a name that contains "-of-N", returns N and the text after it.
std::optional<std::pair<Index, std::string_view>> shard_count_in(std::string_view name) {
  const std::size_t at = name.rfind("-of-");
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = name.substr(at + 4);
  const std::size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
  const auto count = parse_integer(rest.substr(0, digits));
  if (!count) return std::nullopt;
  return std::pair{*count, rest.substr(digits)};
}

/// Finds labels while reading as little as it can, and therefore without checksums.
class LabelReader {
 public:
  LabelReader(ReadAhead& reader, const ExampleKeys& keys) : reader_(reader), keys_(keys) {}

  std::int32_t label_at(const Place& place) {
    const Range payload{place.offset + tfrecord::header_bytes,
                        place.offset + place.length - tfrecord::footer_bytes};
    std::optional<Index> label;
    if (payload.size() > 4 * edge)
      std::ignore = data_error_from([&] { label = from_edges(payload); });
    if (!label) {
      std::ignore = data_error_from(
          [&] { label = parse_example(reader_.view(payload.begin, payload.size()), keys_).label; });
    }
    return label >= 0 && label <= max_classes ? static_cast<std::int32_t>(*label) : no_label;
  }

 private:
  static constexpr Index edge = 2048;

  /// Parses the record from its two ends alone, with stale bytes between them. The label is valid
  /// only if the image turns out to cover all of those bytes.
  std::optional<Index> from_edges(Range payload) {
    if (std::ssize(sparse_) < payload.size()) sparse_.resize(payload.size());
    char* tail = &sparse_[payload.size() - edge];
    reader_.view(payload.begin, edge).copy(sparse_.data(), edge);
    reader_.view(payload.end - edge, edge).copy(tail, edge);
    const Example example =
        parse_example(std::string_view(sparse_).substr(0, payload.size()), keys_);
    const bool exact = example.image.data() <= &sparse_[edge] &&
                       example.image.data() + example.image.size() >= tail;
    return exact ? example.label : std::nullopt;
  }

  ReadAhead& reader_;
  const ExampleKeys& keys_;
  std::string sparse_;
};

std::optional<std::vector<Place>> places_from_dali(const fs::path& shard, Index file_size,
                                                   const RecordOptions& options, Sources& sources) {
  const fs::path folder = shard.parent_path();
  for (const fs::path& home :
       {options.index_folder.value_or(folder), folder / "idx_files", folder / ".." / "idx_files"}) {
    const fs::path index = home / (shard.filename().string() + ".idx");
    if (std::error_code ignored; !fs::is_regular_file(index, ignored)) continue;
    sources.watch(index);
    std::optional<std::vector<Place>> places;
    std::ignore = data_error_from([&] {
      places = tfrecord::parse_index(as_text(read_file(index, 2 * file_size, ErrorKind::data)),
                                     file_size);
    });
    if (places) return places;
  }
  return std::nullopt;
}

void scan_shard(const fs::path& shard, const InputFile& file, const RecordOptions& options,
                ImageIndex& index) {
  ReadAhead reader(file);
  LabelReader labels(reader, options.keys);
  const auto add = [&](const Place& place) {
    index.places.push_back(place);
    index.labels.push_back(labels.label_at(place));
  };
  if (const auto places = places_from_dali(shard, file.size(), options, index.sources)) {
    // A stale index can add up to the file's size, but most of its lengths will be wrong. Damage to
    // the shard makes only a few wrong.
    Index wrong = 0;
    for (const Place& place : *places) {
      const auto length = tfrecord::length_in(reader.view(place.offset, tfrecord::header_bytes));
      if (length != place.length - tfrecord::header_bytes - tfrecord::footer_bytes) ++wrong;
      add(place);
    }
    if (wrong <= 1 + std::ssize(*places) / 10 && wrong < std::ssize(*places)) return;
    index.places.clear();
    index.labels.clear();
  }
  tfrecord::walk(file, reader, add);
}

/// Verifies two whole records of each label, so that damage cannot invent a class. Takes the class
/// names from those records if each pair agrees.
void confirm_labels(ImageIndex& index, const ExampleKeys& keys) {
  constexpr std::size_t records_checked = 2;
  std::map<std::int32_t, std::vector<std::string>> seen;
  for (std::size_t i = 0; i < index.labels.size(); ++i) {
    std::int32_t& label = index.labels[i];
    if (label == no_label || seen[label].size() == records_checked) continue;
    const Place& place = index.places[i];
    const auto damage = data_error_from([&] {
      const Bytes record = InputFile(index.files[place.shard]).read(place.offset, place.length);
      seen[label].emplace_back(
          parse_example(tfrecord::payload_of(as_text(record)), keys).class_name);
    });
    if (damage) label = no_label;
  }
  std::erase_if(seen, [](const auto& entry) { return entry.second.empty(); });
  for (const auto& [label, names] : seen) {
    if (names.front() != names.back()) {
      index.names = {};
      return;
    }
    while (index.names.size() < label) index.names.push_back("");
    index.names.push_back(names.front());
  }
}

void warn_of_missing_shards(const Paths& shards, const Notices& notices) {
  const auto declared = shard_count_in(shards.front().native());
  if (shards.size() > 1 && declared && declared->first > std::ssize(shards)) {
    notices.warn(fmt::format("{}: only {} of its {} shards are there.", shards.front().string(),
                             shards.size(), declared->first));
  }
}

}  // namespace

bool is_record_file(std::string_view name) {
  std::string lower = lowercase(name);
  if (lower.ends_with(".gz")) lower.resize(lower.size() - 3);
  if (const auto count = shard_count_in(lower); count && count->second.empty()) return true;
  const std::string extension = fs::path(lower).extension().string();
  if (extension.empty()) return lower.starts_with("train-") || lower.starts_with("validation-");
  return extension.starts_with(".tfrec") || extension.starts_with(".record");
}

ImageSet read_records(const Paths& shards, const RecordOptions& options, const Notices& notices) {
  warn_of_missing_shards(shards, notices);
  const ExampleKeys& keys = options.keys;
  const std::string key = fmt::format("records {} {} {}", join(keys.image, ","),
                                      join(keys.label, ","), key_for(shards));
  ImageIndex index = cached_index(key, [&] {
    ImageIndex built = index_shards(
        shards,
        [&](const fs::path& shard, const InputFile& file, ImageIndex& part) {
          scan_shard(shard, file, options, part);
        },
        notices);
    confirm_labels(built, keys);
    return built;
  });
  std::vector<std::string> names = index.names.strings();
  ImageSet set = open_shards(shards, std::move(index), [keys](const Bytes& record, const Place&) {
    const ByteView image =
        as_byte_view(parse_example(tfrecord::payload_of(as_text(record)), keys).image);
    return Bytes(image.begin(), image.end());
  });
  if (set.size() == 0)
    fail_data(in_file(set.origin), "holds no records.", Remedy("Check the path."));
  if (std::ranges::max(set.labels) == no_label) {
    std::ignore = set.read(0);
    fail_data(in_file(set.origin), "no record has a label.",
              Remedy("Each needs one number under {}.", join(keys.label, " or ")));
  }
  set.format = "TFRecord";
  number_classes(set, Numbering::Basis::guess, std::move(names));
  return set;
}

}  // namespace residua
