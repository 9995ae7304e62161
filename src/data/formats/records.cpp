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
#include "data/formats/gzip.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Finds labels while reading as little as it can, and therefore without checksums.
class LabelReader {
 public:
  LabelReader(ReadAhead& reader, const ExampleKeys& keys) : reader_(reader), keys_(keys) {}

  /// Returns the label's number, or for labels that are text, its position in `texts`.
  std::int32_t label_at(const Place& place) {
    const Range payload{place.offset + tfrecord::header_bytes,
                        place.offset + place.length - tfrecord::footer_bytes};
    std::int32_t label = no_label;
    if (payload.size() > 4 * edge)
      std::ignore = data_error_from([&] { label = from_edges(payload); });
    if (label == no_label) {
      std::ignore = data_error_from([&] {
        label = label_of(parse_example(reader_.view(payload.begin, payload.size()), keys_));
      });
    }
    return label;
  }

  [[nodiscard]] const TextList& texts() const { return texts_.texts; }

 private:
  static constexpr Index edge = 2048;

  std::int32_t label_of(const Example& example) {
    if (keys_.label_is_text)
      return example.class_name.empty() ? no_label
                                        : texts_.number_of(std::string(example.class_name));
    const Index label = example.label.value_or(no_label);
    return label >= 0 && label <= max_classes ? static_cast<std::int32_t>(label) : no_label;
  }

  /// Parses the record from its two ends alone, with stale bytes between them. The label is valid
  /// only if the image turns out to cover all of those bytes.
  std::int32_t from_edges(Range payload) {
    if (std::ssize(sparse_) < payload.size()) sparse_.resize(payload.size());
    char* tail = &sparse_[payload.size() - edge];
    reader_.view(payload.begin, edge).copy(sparse_.data(), edge);
    reader_.view(payload.end - edge, edge).copy(tail, edge);
    const Example example =
        parse_example(std::string_view(sparse_).substr(0, payload.size()), keys_);
    const bool exact = example.image.data() <= &sparse_[edge] &&
                       example.image.data() + example.image.size() >= tail;
    return exact ? label_of(example) : no_label;
  }

  ReadAhead& reader_;
  const ExampleKeys& keys_;
  std::string sparse_;
  Vocabulary texts_;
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
    if (labels.texts().size() > index.names.size())
      index.names.push_back(labels.texts()[index.names.size()]);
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
  if (keys.label_is_text) return;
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

/// Returns the payloads of the first few records that are intact.
std::vector<std::string> first_payloads(const fs::path& shard) {
  constexpr std::size_t enough = 4;
  constexpr Index most_bytes = Index{64} << 20;
  std::vector<std::string> payloads;
  for (Index offset = 0; payloads.size() < enough;) {
    const std::string header = first_bytes(shard, offset + tfrecord::header_bytes);
    const auto length =
        tfrecord::length_in(header.substr(std::min<Index>(offset, std::ssize(header))));
    if (!length || *length > most_bytes) break;
    const Index end =
        offset + tfrecord::header_bytes + static_cast<Index>(*length) + tfrecord::footer_bytes;
    const std::string start = first_bytes(shard, end);
    if (data_error_from([&] { payloads.emplace_back(tfrecord::payload_of(start.substr(offset))); }))
      break;
    offset = end;
  }
  return payloads;
}

/// Settles which features hold the image and the label, by those of the first record.
ExampleKeys keys_in(std::string_view payload, const RecordOptions& options) {
  ExampleKeys keys = options.keys;
  std::vector<ExampleFeature> features;
  if (data_error_from([&] { features = features_of(payload); })) return keys;
  const auto find = [&](const std::vector<std::string>& names) {
    return std::ranges::find_first_of(features, names, {}, &ExampleFeature::key);
  };
  const auto encoded = std::ranges::find_if(features, [](const ExampleFeature& feature) {
    return encoding_of(as_byte_view(feature.bytes)) != Encoding::other;
  });
  if (find(keys.image) == features.end() && encoded != features.end())
    keys.image = {std::string(encoded->key)};
  if (options.label_key) {
    keys.label = {*options.label_key};
  } else if (find(keys.label) == features.end()) {
    keys.label = {"target", "labels", "category", "class_id", "class_name"};
  }
  const auto label = find(keys.label);
  if (label == features.end()) {
    std::vector<std::string> names;
    names.reserve(features.size());
    for (const ExampleFeature& feature : features) names.emplace_back(feature.key);
    fail_data("no record has a label under {}.", options.label_key.value_or("a usual key"),
              Remedy("Name its key with --label-column. The records have {}.", join(names, ", ")));
  }
  // A number under any of the keys beats a text, which is then only the class's name.
  keys.label_is_text = std::ranges::none_of(features, [&](const ExampleFeature& feature) {
    return feature.bytes.empty() && std::ranges::count(keys.label, feature.key) > 0;
  });
  if (keys.label_is_text) keys.label = {std::string(label->key)};
  return keys;
}

void refuse_raw_pixels(const std::vector<std::string>& payloads, const ExampleKeys& keys) {
  const auto is_raw = [&](const std::string& payload) {
    constexpr std::size_t fewest_pixels = 16;
    ByteView image;
    std::ignore =
        data_error_from([&] { image = as_byte_view(parse_example(payload, keys).image); });
    return image.size() >= fewest_pixels && encoding_of(image) == Encoding::other &&
           !unsupported_encoding_of(image);
  };
  if (payloads.size() < 2 || !std::ranges::all_of(payloads, is_raw)) return;
  fail_data("the records seem to hold raw pixels, whose shape is unknown, and no image files.",
            Remedy("Write them again with tf.io.encode_png, or save the pixels and labels with "
                   "numpy.savez."));
}

ExampleKeys choose_keys(const fs::path& shard, const RecordOptions& options) {
  const std::vector<std::string> payloads = first_payloads(shard);
  try {
    const ExampleKeys keys = payloads.empty() ? options.keys : keys_in(payloads.front(), options);
    refuse_raw_pixels(payloads, keys);
    return keys;
  } catch (const Error& error) {
    raise_in_file(error, shard);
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
  const ExampleKeys keys = choose_keys(shards.front(), options);
  const std::string key = fmt::format("records {} {} {}", join(keys.image, ","),
                                      join(keys.label, ","), key_for(shards));
  auto index = cached_index<ImageIndex>(key, [&] {
    ImageIndex built = index_shards(
        shards,
        [&](const fs::path& shard, const InputFile& file, ImageIndex& part) {
          scan_shard(shard, file, {keys, options.index_folder}, part);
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
  if (keys.label_is_text) {
    interpret_labels(set, names);
  } else {
    number_classes(set, Numbering::Basis::guess, std::move(names));
  }
  return set;
}

}  // namespace residua
