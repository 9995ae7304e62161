// Translates the configuration files of timm and Transformers. A setting that
// would change the arithmetic must have a value that Residua implements, or the model is refused:
// otherwise its weights would load and predict wrongly without any sign.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/classes.h"
#include "data/layout/names.h"
#include "models/catalog.h"
#include "weights/model_card.h"

namespace residua {
namespace {

using Json = nlohmann::json;

// The data errors of these functions name no file; foreign_model() adds it.
[[noreturn]] void refuse(const char* key, const Json& value) {
  fail_data("its {} is {}", key, value.is_structured() ? "one of its own" : value.dump());
}

/// Refuses any value but `usual`. An absent key counts as having that value.
void expect(const Json& object, const char* key, const Json& usual) {
  if (object.contains(key) && object.at(key) != usual) refuse(key, object.at(key));
}

Index count_in(const Json& value) {
  if (!value.is_number_unsigned() || value > max_classes) fail_data("a size is out of range");
  return value.get<Index>();
}

std::vector<double> per_channel(const Json& values) {
  if (!values.is_array() || values.empty()) fail_data("its statistics are not lists of numbers");
  return values.get<std::vector<double>>();
}

/// Unlike Preprocessing::set_channels() alone, this refuses statistics of other bands.
void take_channels(const Json& count, Preprocessing& input) {
  const Index channels = count_in(count);
  if (channels < 1 || channels > max_channels) refuse("number of channels", count);
  for (const auto* values : {&input.statistics.mean, &input.statistics.deviation}) {
    if (!is_grey_or_rgb(std::ssize(*values)) && std::ssize(*values) != channels)
      fail_data("its statistics are not those of its channels");
  }
  input.set_channels(channels);
}

ModelCard timm_model(const Json& config) {
  // A backbone has no classes, but a card must have one.
  ModelCard card{config.at("architecture"),
                 numbered_classes(std::max<Index>(count_in(config.at("num_classes")), 1)),
                 {},
                 false,
                 ClassOrder::natural};
  const Model* model = find_model(card.model);
  if (model == nullptr || model->name != card.model || !model->timm)
    refuse("architecture", card.model);
  if (config.contains("model_args")) {
    for (const auto& [key, value] : config.at("model_args").items()) {
      // The tensors show the first two, and the others matter only in training.
      if (!is_named(key, {"inchans", "numclasses", "droprate", "droppathrate"}))
        refuse("model_args", config.at("model_args"));
    }
  }
  expect(config, "global_pool", "avg");
  if (config.contains("label_names") && config.at("label_names").size() == card.classes.size() &&
      config.at("label_names").is_array()) {
    config.at("label_names").get_to(card.classes);
    card.classes_are_named = true;
  }
  // Older files have these keys at the top.
  const Json& input = config.contains("pretrained_cfg") ? config.at("pretrained_cfg") : config;
  expect(input, "crop_mode", "center");
  const std::string filter = input.value("interpolation", "bicubic");
  if (filter != "bicubic" && filter != "bilinear") refuse("interpolation", filter);
  const Json& size = input.at("input_size");
  card.preprocessing = {count_in(size.at(1)),
                        count_in(size.at(2)),
                        3,
                        input.value("crop_pct", 0.875),
                        {per_channel(input.at("mean")), per_channel(input.at("std"))},
                        filter == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear};
  take_channels(size.at(0), card.preprocessing);
  return card;
}

std::string transformers_variant(const Json& config) {
  if (config.at("model_type") != "resnet") refuse("model_type", config.at("model_type"));
  expect(config, "hidden_act", "relu");
  expect(config, "embedding_size", 64);
  expect(config, "downsample_in_first_stage", false);
  const bool basic = config.value("layer_type", "bottleneck") == "basic";
  if (!basic) expect(config, "layer_type", "bottleneck");
  expect(config, "hidden_sizes", basic ? Json{64, 128, 256, 512} : Json{256, 512, 1024, 2048});
  const std::vector<std::tuple<bool, Json, std::string>> known{{true, {2, 2, 2, 2}, "resnet18"},
                                                               {true, {3, 4, 6, 3}, "resnet34"},
                                                               {false, {3, 4, 6, 3}, "resnet50"},
                                                               {false, {3, 4, 23, 3}, "resnet101"},
                                                               {false, {3, 8, 36, 3}, "resnet152"}};
  for (const auto& [is_basic, depths, name] : known) {
    if (is_basic != basic || depths != config.at("depths")) continue;
    return !basic && config.value("downsample_in_bottleneck", false) ? name + "_v1" : name;
  }
  refuse("list of depths", config.at("depths"));
}

// Follows ConvNextImageProcessor, which Transformers uses for ResNets too.
Preprocessing transformers_input(const Json& processor) {
  constexpr int bilinear = 2;
  constexpr int bicubic = 3;
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"})
    expect(processor, step, true);
  expect(processor, "rescale_factor", 1.0 / 255);
  const Json& size = processor.at("size");
  const Index side = count_in(size.is_object() ? size.at("shortest_edge") : size);
  // From 384 pixels on, that processor stretches an image instead of cropping it.
  if (side >= 384) refuse("image size", side);
  if (processor.at("resample") != bilinear) expect(processor, "resample", bicubic);
  return {side,
          side,
          3,
          processor.value("crop_pct", 0.875),
          {per_channel(processor.at("image_mean")), per_channel(processor.at("image_std"))},
          processor.at("resample") == bicubic ? Interpolation::bicubic : Interpolation::bilinear,
          {},
          /*crop_rounds_down=*/true};
}

ModelCard transformers_model(const Json& config, const std::function<Json()>& processor) {
  ModelCard card{transformers_variant(config), {}, {}};
  const Json labels = config.value("id2label", Json{{"0", "0"}});
  for (std::size_t i = 0; i < labels.size(); ++i)
    card.classes.push_back(labels.at(std::to_string(i)));
  card.preprocessing = transformers_input(processor());
  take_channels(config.value("num_channels", Json(3U)), card.preprocessing);
  return card;
}

/// Parses JSON, dropping deep nesting, which would exhaust the stack when values are compared.
Json parsed(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) { return depth < 8; });
}

}  // namespace

ModelCard foreign_model(const std::string& origin, const std::string& config,
                        const std::function<std::string()>& processor) {
  ModelCard card;
  bool reading_processor = false;
  try {
    const Json json = parsed(config);
    card = json.contains("architecture") ? timm_model(json) : transformers_model(json, [&] {
      reading_processor = true;
      const std::string text = processor();
      reading_processor = false;
      return parsed(text);
    });
    if (!is_usable(card)) fail_data("its sizes or statistics are out of range");
  } catch (const Json::exception&) {
    fail_data(
        in_file(origin), "its JSON files are not those of a timm or Transformers classifier.",
        Remedy("Choose such a model, or give the weights without config.json and with --model."));
  } catch (const Error& cause) {
    if (reading_processor) throw;
    fail_data(
        in_file(origin), "is a variant that Residua does not have: {}.", cause.what(),
        Remedy(
            "Choose one that residua models marks as timm's, such as hf:timm/resnet50.a1_in1k."));
  }
  return card;
}

}  // namespace residua
