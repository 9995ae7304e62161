#include "config/image_defaults.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/error.h"
#include "data/intensity.h"
#include "data/survey.h"
#include "data/synthetic.h"

namespace residua {
namespace {

Augment usual_augment(const ImageSet& set, const Preprocessing& input) {
  if (!is_small(input)) return input.fit == Fit::crop ? Augment::imagenet : Augment::crop_flip;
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

const PixelStatistics& statistics_in(const Survey& survey, Index channels) {
  return channels == 1 ? survey.grey : survey.decoded;
}

/// Chooses the channels, the type of pixel and the ranges that lose nothing of the set's images,
/// where the request and `input` leave them open. Grey or RGB channels stay as they are for such
/// images. Tells whether it found ranges.
bool fit_to_images(const Request& request, const ImageSet& set, Preprocessing& input) {
  const Preprocessing before = input;
  input = with_given_options(input, request);
  DecodeOptions& decoding = input.decoding;
  const Storage storage = storage_of(set, decoding.background);
  const Index bands = decoding.picks_bands() ? std::ssize(decoding.bands) : storage.bands;
  if (bands > max_channels) {
    fail_data(in_file(set.origin), "its images have {} bands, and a network takes up to {}.", bands,
              max_channels, Remedy("Choose them with --bands, such as --bands 4,3,2."));
  }
  const bool stays = is_grey_or_rgb(bands) && is_grey_or_rgb(input.channels);
  if (!request.has("channels") && !stays) input.set_channels(bands);
  if (storage.is_deep || (storage.has_pages && !decoding.picks_bands())) decoding.type = DType::f32;
  // Ranges that suited some bands say nothing of others.
  if (decoding.bands != before.decoding.bands || decoding.band_count != before.decoding.band_count)
    decoding.ranges.clear();
  input = with_given_options(input, request);
  if (const auto problem = contradiction_in(input)) raise_problem(*problem);
  // Whoever gives a mean or a deviation has measured it against the sample type's whole range.
  if (!storage.is_deep || decoding.type == DType::u8 || !decoding.ranges.empty() ||
      request.has("mean") || request.has("std"))
    return false;
  decoding.ranges = audit_some_images(set, decoding, surveyed_images).ranges();
  return !decoding.ranges.empty();
}

/// Repeats a single number, which the option stores as three equal ones, for every channel.
std::vector<double> for_channels(std::vector<double> given, Index channels) {
  if (given.size() == 3 && std::ranges::count(given, given.front()) == 3)
    given.resize(PixelStatistics::entries_for(channels), given.front());
  return given;
}

void refuse_impossible_augmentation(const RunSettings& settings) {
  const Augmentation& augmentation = settings.augmentation;
  if (settings.loader.decoder == Decoder::gpu && !augmentation.only_crops()) {
    fail_usage(
        "--decode gpu crops and flips, but does not jitter, erase, mix, rotate or auto-augment.",
        Remedy("Use --decode cpu."));
  }
  if (augmentation.hue_jitter > 0 && !is_grey_or_rgb(settings.images.channels)) {
    fail_usage(for_option("hue-jitter"), "images of {} channels have no hue.",
               settings.images.channels, Remedy("Leave it out."));
  }
}

}  // namespace

void check_image_options(const Request& request) {
  const ImageSettings images = settings_of(request).images;
  if (images.channels == unset) return;
  if (const auto problem = contradiction_in(with_given_options({}, request)))
    raise_problem(*problem);
}

void choose_input_of_weights(const Request& request, const Splits& data,
                             const SafetensorsFile& weights, ModelCard& card) {
  const RunSettings asked = settings_of(request);
  Preprocessing& input = card.preprocessing;
  const Index trained_channels = input.channels;
  if (const Model* model = find_model(asked.model.name); model != nullptr && card.model.empty()) {
    take_geometry_of(*model, input);
    if (model->timm) input.statistics = model->timm->statistics;
    if (is_small(input)) input.crop_ratio = 1;
    input.set_channels(trained_channels);
  }
  if (request.is_for(inferring)) return;
  const ImageSet* set = data.train && !is_synthetic(*data.train) ? &*data.train : nullptr;
  const bool found_ranges = set != nullptr && fit_to_images(request, *set, input);
  input = with_given_options(input, request);
  if (input.channels != trained_channels && !is_grey_or_rgb(trained_channels)) {
    fail_data(in_file(weights.origin()),
              "takes {} channels, not {}, and only weights for grey or RGB can be adapted.",
              trained_channels, input.channels, Remedy("Choose as many with --bands."));
  }
  // The weights' own statistics are those of other channels, or of another scale.
  if (set != nullptr && (found_ranges || input.channels != trained_channels))
    input.statistics = statistics_in(survey_images(*set, input.decoding), input.channels);
}

Preprocessing input_for_images(const Request& request, const ImageSet& set) {
  Preprocessing input;
  std::ignore = fit_to_images(request, set, input);
  return input;
}

ModelCard card_from_images(const Request& request, const ImageSet& set, const Warn& warn) {
  const RunSettings asked = settings_of(request);
  Preprocessing input = input_for_images(request, set);
  const Survey survey = survey_images(set, input.decoding);
  for (const std::string& text : survey.audit.warnings(set.origin, input.decoding)) warn(text);
  const bool small =
      request.has("image-size") ? is_small(input) : survey.longest_side <= small_image_side;
  const char* usual_model = small && request.is_for(Command::train) ? "resnet20" : "resnet50";

  const std::string name = if_set(asked.model.name).value_or(usual_model);
  input.height = input.width = small ? 32 : 224;
  if (const Model* model = find_model(name)) take_geometry_of(*model, input);
  if (small && survey.common_height > 0) {
    input.height = survey.common_height;
    input.width = survey.common_width;
  }
  input = with_given_options(input, request);
  if (!request.has("channels") && is_grey_or_rgb(input.channels))
    input.set_channels(survey.has_colour ? 3 : 1);
  input.statistics = statistics_in(survey, input.channels);
  // Random crops make things look larger, and validation must see them at that scale too.
  const Augment crop = request.has("augment") ? asked.augmentation.crop : usual_augment(set, input);
  if (crop != Augment::imagenet || input.fit != Fit::crop) input.crop_ratio = 1;
  return {name, {}, input};
}

Preprocessing input_for_synthetic_images(const Request& request, const Model& model) {
  Preprocessing input;
  take_geometry_of(model, input);
  const std::vector<Index> bands = settings_of(request).images.bands;
  if (!bands.empty() && !is_grey_or_rgb(std::ssize(bands))) input.set_channels(std::ssize(bands));
  return input;
}

std::vector<std::string> describe_input(const Request& request, const Preprocessing& input,
                                        const std::optional<SafetensorsFile>& weights) {
  const Preprocessing trained = weights ? read_card(*weights).preprocessing : Preprocessing{};
  const DecodeOptions& decoding = input.decoding;
  std::vector<std::string> notes;
  if (decoding.type != DType::u8) {
    const std::string of_files = decoding.picks_bands()
                                     ? fmt::format("bands {}", fmt::join(decoding.bands, ","))
                                     : fmt::format("all {} bands", input.channels);
    const bool is_plain = !decoding.picks_bands() && decoding.band_count == 0;
    notes.push_back(
        fmt::format("the network gets {} as 32-bit floats", is_plain ? "the pixels" : of_files));
    if (decoding.ranges.empty())
      notes.back() += ", with black and white at the ends of each file's sample type";
  }
  if (!decoding.ranges.empty() && (decoding.type != DType::u8 || decoding.ranges.size() > 1)) {
    const char* source = decoding.ranges == trained.decoding.ranges ? "those of the weights"
                                                                    : "found from the images";
    notes.push_back(fmt::format(
        "black and white are {}, and values beyond are clipped: --intensity-range {}",
        request.has("intensity-range") ? "given" : source, ranges_as_text(decoding.ranges)));
  }
  if (weights && trained.channels != input.channels) {
    notes.push_back(fmt::format("the weights' first layer is adapted from {} to {} channels",
                                trained.channels, input.channels));
  }
  return notes;
}

void resolve_input(Resolver& r, const RunFacts& facts) {
  const Preprocessing& input = facts.card.preprocessing;
  if (const auto problem = contradiction_in(input)) raise_problem(*problem);
  const bool is_square = input.height == input.width;
  // Earlier releases recorded no size for a run that took another shape from its images.
  const bool records_size = is_square || r.given(r.s.images.size);
  r.s.images = {{records_size ? input.height : unset, records_size ? input.width : unset},
                input.channels,
                input.fit,
                input.interpolation,
                input.crop_ratio,
                !input.decoding.exif,
                input.decoding.ranges,
                input.statistics.mean,
                input.statistics.deviation,
                input.decoding.bands,
                input.decoding.background,
                input.decoding.type == DType::u8 ? PixelType::uint8 : PixelType::float32};
  if (r.s.loader.decoder == Decoder::gpu && input.fit == Fit::pad)
    fail_usage("--decode gpu cannot add the borders of --fit pad.", Remedy("Use --decode cpu."));
  if (!facts.data.train) return;
  Augmentation& augmentation = r.s.augmentation;
  r.choose(augmentation.crop, usual_augment(*facts.data.train, input));
  r.choose(augmentation.flip, augmentation.crop == Augment::none ? Flip::none : Flip::horizontal);
  if (is_square) r.choose(augmentation.pad, input.height / 8);
  // Random crops vary about an oblong input's own shape, or training would see all things
  // distorted. Small images that give the input their shape keep the aspects of earlier releases.
  if ((records_size || !is_small(input)) && input.fit == Fit::crop &&
      !r.given(augmentation.aspect)) {
    const double shape = static_cast<double>(input.width) / static_cast<double>(input.height);
    for (double& aspect : augmentation.aspect) aspect = std::clamp(aspect * shape, 0.01, 100.0);
  }
  refuse_impossible_augmentation(r.s);
}

Preprocessing with_given_options(Preprocessing base, const Request& request) {
  const Resolver r(request);
  const ImageSettings& images = r.s.images;
  if (r.given(images.size)) {
    base.height = images.size[0];
    base.width = images.size[1];
  }
  if (r.given(images.channels)) base.set_channels(images.channels);
  if (r.given(images.fit) && std::exchange(base.fit, images.fit) == Fit::crop &&
      images.fit != Fit::crop)
    base.crop_ratio = 1;
  if (r.given(images.crop_ratio)) base.crop_ratio = images.crop_ratio;
  if (r.given(images.mean)) base.statistics.mean = for_channels(images.mean, base.channels);
  if (r.given(images.deviation))
    base.statistics.deviation = for_channels(images.deviation, base.channels);
  if (r.given(images.interpolation)) base.interpolation = images.interpolation;
  if (r.given(images.ignore_exif)) base.decoding.exif = !images.ignore_exif;
  if (r.given(images.ranges)) base.decoding.ranges = images.ranges;
  if (r.given(images.bands)) base.decoding.bands = images.bands;
  if (r.given(images.background)) base.decoding.background = images.background;
  if (r.given(images.pixel_type)) base.decoding.type = dtype_of(images.pixel_type);
  return base;
}

}  // namespace residua
