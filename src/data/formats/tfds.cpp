#include "data/formats/tfds.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/folders.h"

namespace residua {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// Protocol buffers write 64-bit integers to JSON as strings.
Index count_in(const Json& value) {
  const auto count = parse_integer(value.is_string() ? value.get<std::string>() : "");
  const Index plain = value.is_number_unsigned() ? value.get<Index>() : 0;
  return std::clamp<Index>(count.value_or(plain), 0, Index{1} << 32);
}

/// Returns a member, or null, by reference. Copying JSON recurses, so deep nesting could overflow
/// the stack.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  return object.contains(key) ? object.at(key) : absent;
}

void read_features(const Json& features, TfdsInfo& info) {
  std::vector<std::string> images;
  std::vector<std::string> labels;
  const Json& all = member(member(features, "featuresDict"), "features");
  for (const auto& [name, feature] : all.items()) {
    if (feature.contains("image")) images.push_back(name);
    if (feature.contains("classLabel")) labels.push_back(name);
  }
  if (images.size() == 1) info.keys.image = images;
  if (labels.size() == 1) info.keys.label = labels;
  const Json& label = member(all, info.keys.label.front().c_str());
  info.classes = std::min(count_in(member(member(label, "classLabel"), "numClasses")), max_classes);
}

std::string text_if_present(const fs::path& file) {
  if (std::error_code ignored; !fs::exists(file, ignored)) return "";
  return std::string(as_text(read_file(file, Index{64} << 20, ErrorKind::data)));
}

}  // namespace

TfdsInfo parse_tfds_info(std::string_view info, std::string_view features,
                         const std::string& origin) try {
  const Json json = Json::parse(info);
  const Json& format = member(json, "fileFormat");
  if (format.is_string() && format != "tfrecord") {
    fail_data(in_file(origin), "the format {} is not supported.", format.get<std::string>(),
              Remedy("Prepare the set with file_format=\"tfrecord\"."));
  }
  TfdsInfo parsed;
  for (const Json& split : json.at("splits")) {
    TfdsSplit& entry = parsed.splits.emplace_back(TfdsSplit{split.at("name").get<std::string>()});
    for (const Json& length : member(split, "shardLengths")) {
      ++entry.shards;
      entry.records += count_in(length);
    }
  }
  if (!features.empty()) read_features(Json::parse(features), parsed);
  return parsed;
} catch (const Json::exception&) {
  fail_data(in_file(origin), "its JSON files are not as TensorFlow Datasets writes them.",
            Remedy("Prepare the set again."));
}

TfdsInfo read_tfds_info(const fs::path& folder) {
  return parse_tfds_info(text_if_present(folder / tfds_info_name),
                         text_if_present(folder / "features.json"), folder.string());
}

ImageSet read_tfds(const fs::path& folder, const TfdsInfo& info, const TfdsSplit& split,
                   const Notices& notices) {
  Paths shards;
  for (const std::string& name : list_folder(folder).files) {
    if (is_record_file(name) && name.find("-" + split.name + ".tfrecord") != std::string::npos) {
      shards.push_back(folder / name);
    }
  }
  if (shards.empty() || std::ssize(shards) < split.shards) {
    fail_data(in_file(folder), "has {} of the {} shards of the split \"{}\".", shards.size(),
              split.shards, split.name, Remedy("Copy or prepare the set again."));
  }
  ImageSet set = read_records(shards, {info.keys}, notices);
  if (split.records > 0 && set.size() != split.records) {
    notices.warn(fmt::format("{}: the split \"{}\" has {} records, but {} says {}.",
                             folder.string(), split.name, set.size(), tfds_info_name,
                             split.records));
  }
  const std::string listed = text_if_present(folder / (info.keys.label.front() + ".labels.txt"));
  std::vector<std::string> names = lines_with_text(listed);
  names.resize(std::max(info.classes, std::ssize(names)));
  set.origin = folder.string();
  set.format = "TFDS";
  number_classes(set, Numbering::Basis::format, std::move(names));
  return set;
}

}  // namespace residua
