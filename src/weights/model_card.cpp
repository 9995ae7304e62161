#include "weights/model_card.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "data/classes.h"
#include "weights/tensor_names.h"

namespace residua {
namespace {

using Json = nlohmann::json;

/// Format 2 has a task other than classifying, or an input that format 1 cannot describe. Any other
/// file stays in format 1, which earlier releases read too.
constexpr Index newest_format = 2;
constexpr const char* task_key = "residua.task";
constexpr const char* scales_key = "residua.target_scales";
constexpr const char* version_key = "residua.format_version";
constexpr const char* model_key = "residua.model";
constexpr const char* classes_key = "residua.classes";
constexpr const char* unnamed_key = "residua.unnamed_classes";
constexpr const char* training_key = "residua.training";
constexpr const char* natural_key = "residua.natural_class_order";
constexpr const char* preprocessing_key = "residua.preprocessing";

TrainingRecord parse_training(const Metadata& metadata) {
  TrainingRecord record;
  if (!metadata.contains(training_key)) return record;
  const Json json = Json::parse(metadata.at(training_key));
  for (const Json& checksum : json.at("checksums")) {
    if (checksum.is_number_unsigned()) record.checksums.push_back(checksum.get<std::uint32_t>());
  }
  json.at("division").get_to(record.division);
  return record;
}

Objective parse_objective(const Metadata& metadata) {
  Objective objective;
  if (!metadata.contains(task_key)) return objective;
  const auto* task = std::ranges::find(task_names, metadata.at(task_key));
  if (task == task_names.end()) throw std::out_of_range("an unknown task");
  objective.task = static_cast<Task>(task - task_names.begin());
  if (objective.task != Task::regression) return objective;
  for (const Json& scale : Json::parse(metadata.at(scales_key)))
    objective.scales.push_back({scale.at("mean").get<double>(), scale.at("std").get<double>()});
  return objective;
}

void add_objective(const Objective& objective, Metadata& metadata) {
  if (objective.task == Task::classify) return;
  metadata[version_key] = "2";
  metadata[task_key] = name_of(objective.task);
  Json scales;
  for (const auto& [mean, deviation] : objective.scales)
    scales.push_back({{"mean", mean}, {"std", deviation}});
  if (!scales.empty()) metadata[scales_key] = scales.dump();
}

/// Returns the position in `names` of an object's member, which is 0 if the member is absent.
template <std::size_t count>
Index position_of(const Json& object, const char* key,
                  const std::array<std::string_view, count>& names) {
  const auto* name = std::ranges::find(names, object.value(key, std::string(names.front())));
  if (name == names.end()) throw std::out_of_range("an unknown name");
  return name - names.begin();
}

Preprocessing parse_preprocessing(const Json& json) {
  const auto whole = [&](const char* key) {
    return json.at(key).is_number_integer() ? json.at(key).get<Index>() : 0;
  };
  // Weights that lack the keys exif, intensity_range and interpolation were trained on images as
  // stored, scaled bilinearly.
  DecodeOptions decoding{.exif = json.value("exif", false)};
  decoding.ranges = json.value("intensity_ranges", decoding.ranges);
  if (json.contains("intensity_range"))
    decoding.ranges = {json.at("intensity_range").get<IntensityRange>()};
  decoding.bands = json.value("bands", decoding.bands);
  while (decoding.picks_bands() && decoding.bands.back() == 0) decoding.bands.pop_back();
  decoding.background = static_cast<Background>(position_of(json, "background", background_names));
  decoding.type =
      dtype_of(static_cast<PixelType>(position_of(json, "pixel_type", pixel_type_names)));
  const Index channels = whole("channels");
  decoding.band_count = is_grey_or_rgb(channels) ? 0 : channels;
  const bool cubic = json.value("interpolation", "") == "bicubic";
  return {whole("height"),
          whole("width"),
          channels,
          json.at("crop_ratio").get<double>(),
          {json.at("mean").get<std::vector<double>>(), json.at("std").get<std::vector<double>>()},
          cubic ? Interpolation::bicubic : Interpolation::bilinear,
          decoding,
          json.value("crop_rounds_down", false),
          static_cast<Fit>(position_of(json, "fit", fit_names))};
}

void add_preprocessing(const Preprocessing& input, Metadata& metadata) {
  const DecodeOptions& decoding = input.decoding;
  Json json{{"height", input.height},        {"width", input.width},
            {"channels", input.channels},    {"crop_ratio", input.crop_ratio},
            {"mean", input.statistics.mean}, {"std", input.statistics.deviation}};
  json["interpolation"] = interpolation_names[static_cast<std::size_t>(input.interpolation)];
  json["exif"] = decoding.exif;
  if (input.crop_rounds_down) json["crop_rounds_down"] = true;
  if (decoding.ranges.size() == 1) json["intensity_range"] = decoding.ranges.front();
  if (decoding.picks_bands()) json["bands"] = decoding.bands;
  // Format 1 always has three bands, and fills them up with zeros.
  if (decoding.bands.size() == 1) json["bands"] = {decoding.bands.front(), 0, 0};
  if (decoding.background != Background::none)
    json["background"] = background_names[static_cast<std::size_t>(decoding.background)];

  // A reader of format 1 would pass over these keys, and then prepare the images wrongly.
  const std::size_t keys_of_format_1 = json.size();
  if (decoding.type != DType::u8) json["pixel_type"] = pixel_type_names.back();
  if (decoding.ranges.size() > 1) json["intensity_ranges"] = decoding.ranges;
  if (input.fit != Fit::crop) json["fit"] = fit_names[static_cast<std::size_t>(input.fit)];
  if (json.size() > keys_of_format_1) metadata[version_key] = "2";
  metadata[preprocessing_key] = json.dump();
}

std::optional<ModelCard> parse_card(const Metadata& metadata) try {
  return ModelCard{metadata.at(model_key),
                   Json::parse(metadata.at(classes_key)).get<std::vector<std::string>>(),
                   preprocessing_from_text(metadata.at(preprocessing_key)),
                   !metadata.contains(unnamed_key),
                   metadata.contains(natural_key) ? ClassOrder::natural : ClassOrder::sorted,
                   parse_objective(metadata),
                   parse_training(metadata)};
} catch (const Json::exception&) {
  return std::nullopt;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

/// A head may have been renamed by now, so a filter, which has the most dimensions, is what the
/// file's owner will recognise.
std::string name_a_tensor(const SafetensorsFile& file) {
  const auto tensor = std::ranges::max_element(
      file.entries(), {}, [](const auto& entry) { return entry.second.dimensions.size(); });
  return tensor == file.entries().end() ? "" : fmt::format(": one is named {}", tensor->first);
}

ModelCard infer_card(const SafetensorsFile& file) {
  const auto dimension = [&](const std::string& name, std::size_t axis) {
    const auto entry = file.entries().find(name);
    if (entry == file.entries().end() || entry->second.dimensions.size() <= axis) {
      fail_data(
          in_file(file.origin()), "its tensors are not those of a known model{}.",
          name_a_tensor(file),
          Remedy("Give a model that residua models lists, under timm's names. torchvision's "
                 "names work only for ResNets and DenseNets, and Transformers' for ResNets."));
    }
    return entry->second.dimensions[axis];
  };
  ModelCard card;
  card.classes_are_named = false;
  const TensorLandmarks& landmarks = landmarks_in(file);
  const auto stem = std::ranges::find_if(
      landmarks.stems, [&](const std::string& name) { return file.entries().contains(name); });
  const Index channels =
      dimension(stem == landmarks.stems.end() ? landmarks.stems.front() : *stem, 1);
  card.preprocessing.set_channels(std::min(channels, max_channels + 1));
  const Index classes = has_head(file) ? dimension(landmarks.head + ".weight", 0) : 1;
  card.classes = numbered_classes(std::min(classes, max_classes + 1));
  if (const auto saved = file.metadata().find(saved_classes_key); saved != file.metadata().end()) {
    const Json names = Json::parse(saved->second, nullptr, /*allow_exceptions=*/false);
    card.classes_are_named = names.is_array() && names.size() == card.classes.size() &&
                             std::ranges::all_of(names, &Json::is_string);
    if (card.classes_are_named) names.get_to(card.classes);
  }
  if (!is_usable(card)) {
    fail_data(in_file(file.origin()),
              "has {} input channels and {} classes. Residua takes 1 to {}, and 1 to {}.", channels,
              classes, max_channels, max_classes);
  }
  return card;
}

}  // namespace

bool is_usable(const ModelCard& card) {
  const Preprocessing& input = card.preprocessing;
  bool usable = !card.classes.empty() && std::ssize(card.classes) <= max_classes &&
                input.channels >= 1 && input.channels <= max_channels && input.crop_ratio >= 0.01 &&
                input.crop_ratio <= 1;
  for (const Index side : {input.height, input.width}) {
    usable = usable && side >= 1 && side <= max_image_side;
  }
  for (const double deviation : input.statistics.deviation) usable = usable && deviation > 0;
  const std::vector<TargetScale>& scales = card.objective.scales;
  usable =
      usable && (card.objective.task != Task::regression || scales.size() == card.classes.size());
  for (const TargetScale& scale : scales) usable = usable && scale.deviation > 0;
  for (const Index band : input.decoding.bands) usable = usable && band > 0;
  for (const auto& [low, high] : input.decoding.ranges) usable = usable && low < high;
  return usable && !contradiction_in(input);
}

std::optional<Problem> contradiction_in(const Preprocessing& input) {
  const DecodeOptions& decoding = input.decoding;
  const Index channels = input.channels;
  const auto wrong_count = [&](const char* option, std::size_t count, const char* what,
                               const char* remedy) {
    return Problem{ErrorKind::usage, for_option(option),
                   Wording("has {} {}, but the network takes {} channel{}.", count, what, channels,
                           channels == 1 ? "" : "s"),
                   Remedy("{}", remedy)};
  };
  // Grey and RGB are converted to each other.
  const auto fits = [&](Index count) {
    return count == channels || (is_grey_or_rgb(count) && is_grey_or_rgb(channels));
  };
  if (decoding.picks_bands() && !fits(std::ssize(decoding.bands)))
    return wrong_count("bands", decoding.bands.size(), "bands", "Give one for each channel.");
  const char* one_or_each = "Give one for all channels, or one for each.";
  const Index decoded =
      decoding.picks_bands() ? std::ssize(decoding.bands) : PixelStatistics::entries_for(channels);
  if (decoding.ranges.size() > 1 && std::ssize(decoding.ranges) != decoded)
    return wrong_count("intensity-range", decoding.ranges.size(), "ranges", one_or_each);
  for (const auto& [option, values] :
       {std::pair{"mean", &input.statistics.mean}, {"std", &input.statistics.deviation}}) {
    if (std::ssize(*values) != PixelStatistics::entries_for(channels))
      return wrong_count(option, values->size(), "numbers", one_or_each);
  }
  if (decoding.type != DType::u8 || is_grey_or_rgb(channels)) return std::nullopt;
  return Problem{ErrorKind::usage, for_option("pixel-type", pixel_type_names.front()),
                 Wording("is for grey and RGB, but the network takes {} channels.", channels),
                 Remedy("Leave it out.")};
}

std::string preprocessing_as_text(const Preprocessing& input) {
  Metadata metadata;
  add_preprocessing(input, metadata);
  return metadata.at(preprocessing_key);
}

Preprocessing preprocessing_from_text(const std::string& text) {
  return parse_preprocessing(Json::parse(text));
}

Metadata card_as_metadata(const ModelCard& card) {
  Metadata metadata{{"format", "pt"},
                    {version_key, "1"},
                    {"residua.written_by", program_version()},
                    {model_key, card.model},
                    {classes_key, Json(card.classes).dump()}};
  add_preprocessing(card.preprocessing, metadata);
  if (!card.classes_are_named) metadata[unnamed_key] = "true";
  if (!card.classes_are_named && card.class_order == ClassOrder::natural)
    metadata[natural_key] = "true";
  add_objective(card.objective, metadata);
  if (!card.training.checksums.empty()) {
    metadata[training_key] =
        Json{{"checksums", card.training.checksums}, {"division", card.training.division}}.dump(
            -1, ' ', false, Json::error_handler_t::replace);
  }
  return metadata;
}

bool has_card(const SafetensorsFile& file) { return file.metadata().contains(version_key); }

bool has_head(const SafetensorsFile& file) {
  // Our own networks may call their last layer anything.
  return !file.is_translated() || file.entries().contains(landmarks_in(file).head + ".weight");
}

void require_head(const SafetensorsFile& file) {
  if (has_head(file)) return;
  fail_data(in_file(file.origin()), "has no head of one linear layer, so it gives no classes.",
            Remedy("Train a new head on it with train --new-head."));
}

ModelCard read_card(const SafetensorsFile& file) {
  const auto version = file.metadata().find(version_key);
  if (version == file.metadata().end()) return infer_card(file);
  const Index format = parse_integer(version->second).value_or(0);
  if (format < 1 || format > newest_format) {
    fail_data(in_file(file.origin()),
              "has weights format {}, but this Residua reads formats 1 to {}.", version->second,
              newest_format, Remedy("Use a newer Residua."));
  }
  const std::optional<ModelCard> card = parse_card(file.metadata());
  if (!card || !is_usable(*card)) {
    fail_data(in_file(file.origin()), "the metadata is damaged.", Remedy("Copy the file again."));
  }
  return *card;
}

}  // namespace residua
