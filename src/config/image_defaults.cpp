#include "config/image_defaults.h"

#include "base/error.h"
#include "data/survey.h"

namespace residua {
namespace {

Augment usual_augment(const ImageSet& set, const Preprocessing& input) {
  if (!is_small(input)) return Augment::imagenet;
  // Such sets mostly hold digits and letters, which must not be mirrored.
  const bool like_mnist = set.kind == SetKind::idx_files || set.kind == SetKind::bundled_sample ||
                          (set.numbering && input.channels == 1);
  return like_mnist ? Augment::none : Augment::crop_flip;
}

/// Sets the size, the crop and the interpolation that the model was designed for.
void take_geometry_of(const Model& model, Preprocessing& input) {
  input.height = input.width = model.image_size;
  if (!model.timm) return;
  input.crop_ratio = model.timm->crop_ratio;
  input.interpolation = model.timm->bicubic ? Interpolation::bicubic : Interpolation::bilinear;
}

}  // namespace

void check_image_options(const Request& request) {
  if (settings_of(request).images.channels == 2)
    fail_usage(for_option("channels", 2), "expected 1 for grey or 3 for colour.");
}

void choose_input_of_weights(const Request& request, const Splits& /*data*/,
                             const SafetensorsFile& weights, ModelCard& card,
                             const Warn& /*warn*/) {
  const RunSettings asked = settings_of(request);
  Preprocessing& input = card.preprocessing;
  if (const Model* model = find_model(asked.model.name); model != nullptr && card.model.empty()) {
    take_geometry_of(*model, input);
    if (model->timm) input.statistics = model->timm->statistics;
    if (is_small(input)) input.crop_ratio = 1;
  }
  if (if_set(asked.images.channels).value_or(input.channels) != input.channels) {
    fail_data(in_file(weights.origin()), "takes {} channels, and images are converted to that.",
              input.channels, Remedy("Leave out --channels."));
  }
}

ModelCard card_from_images(const Request& request, const ImageSet& set, const Warn& warn) {
  const RunSettings asked = settings_of(request);
  const DecodeOptions decoding = with_given_options({}, request).decoding;
  const Survey survey = survey_images(set, decoding);
  for (const std::string& text : survey.audit.warnings(set.origin, decoding)) warn(text);
  const bool small = if_set(asked.images.size).value_or(survey.longest_side) <= small_image_side;
  const char* usual_model = small && request.is_for(Command::train) ? "resnet20" : "resnet50";

  ModelCard card{if_set(asked.model.name).value_or(usual_model), {}, {}};
  Preprocessing& input = card.preprocessing;
  input.height = input.width = small ? 32 : 224;
  if (const Model* model = find_model(card.model)) take_geometry_of(*model, input);
  if (small && survey.common_height > 0) {
    input.height = survey.common_height;
    input.width = survey.common_width;
  }
  input = with_given_options(input, request);
  input.channels = if_set(asked.images.channels).value_or(survey.has_colour ? 3 : 1);
  input.statistics = input.channels == 3 ? survey.rgb : survey.grey;
  // Random crops make things look larger, and validation must see them at that scale too.
  const Augment crop = request.has("augment") ? asked.augmentation.crop : usual_augment(set, input);
  if (crop != Augment::imagenet) input.crop_ratio = 1;
  return card;
}

Preprocessing input_for_synthetic_images(const Request& request, const Model& model) {
  Preprocessing input;
  take_geometry_of(model, input);
  input.channels = if_set(settings_of(request).images.channels).value_or(3);
  return input;
}

void resolve_input(Resolver& r, const RunFacts& facts) {
  const Preprocessing& input = facts.card.preprocessing;
  r.s.images = {input.height == input.width ? input.height : unset,
                input.channels,
                input.interpolation,
                input.crop_ratio,
                !input.decoding.exif,
                input.decoding.intensity_range.value_or(IntensityRange{}),
                input.statistics.mean,
                input.statistics.deviation,
                input.decoding.bands,
                input.decoding.background};
  if (!facts.data.train) return;
  Augmentation& augmentation = r.s.augmentation;
  r.choose(augmentation.crop, usual_augment(*facts.data.train, input));
  r.choose(augmentation.flip, augmentation.crop == Augment::none ? Flip::none : Flip::horizontal);
  if (input.height == input.width) r.choose(augmentation.pad, input.height / 8);
  if (r.s.loader.decoder == Decoder::gpu && !augmentation.only_crops()) {
    fail_usage("--decode gpu crops and flips, but does not jitter, erase, mix or auto-augment.",
               Remedy("Use --decode cpu."));
  }
}

Preprocessing with_given_options(Preprocessing base, const Request& request) {
  const Resolver r(request);
  const ImageSettings& images = r.s.images;
  if (r.given(images.size)) base.height = base.width = images.size;
  if (r.given(images.crop_ratio)) base.crop_ratio = images.crop_ratio;
  if (r.given(images.mean)) base.statistics.mean = images.mean;
  if (r.given(images.deviation)) base.statistics.deviation = images.deviation;
  if (r.given(images.interpolation)) base.interpolation = images.interpolation;
  if (r.given(images.ignore_exif)) base.decoding.exif = !images.ignore_exif;
  if (r.given(images.intensity_range)) base.decoding.intensity_range = images.intensity_range;
  if (r.given(images.bands)) base.decoding.bands = images.bands;
  if (r.given(images.background)) base.decoding.background = images.background;
  return base;
}

}  // namespace residua
