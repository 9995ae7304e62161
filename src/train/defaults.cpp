#include "train/defaults.h"

#include <algorithm>

#include <utility>

#include "base/error.h"
#include "data/classes.h"
#include "data/formats/idx.h"
#include "data/sample.h"
#include "data/survey.h"
#include "data/synthetic.h"
#include "data/tools/check.h"
#include "models/catalog.h"
#include "train/input.h"
#include "train/learning.h"
#include "train/limits.h"
#include "train/options.h"

namespace residua {
namespace {

/// Up to this side, images get the CIFAR networks and recipe rather than ImageNet's.
constexpr Index small_image_side = 64;

bool is_small(const Preprocessing& input) {
  return std::max(input.height, input.width) <= small_image_side;
}

void choose_augment(RunConfig& config, const ImageSet& set, const Preprocessing& input) {
  // Such sets mostly hold digits and letters, which must not be mirrored.
  const bool like_mnist = set.format == idx_format || (set.numbering && input.channels == 1);
  const Augment small = like_mnist ? Augment::none : Augment::crop_flip;
  fill_in(config.augment, is_small(input) ? small : Augment::imagenet);
}

ModelCard card_from_weights(RunConfig& config, const SafetensorsFile& weights) {
  ModelCard card = read_card(weights);
  if (!config.model && card.model.empty()) {
    fail_usage("{}: does not say which model it is. Add --model, such as --model resnet50.",
               weights.origin());
  }
  if (!config.model && find_model(card.model) == nullptr) {
    fail_data(
        "{}: holds the model \"{}\", which is not built in. Load it through the library, "
        "with the definition that trained it.",
        weights.origin(), card.model);
  }
  fill_in(config.model, card.model);
  if (const Model* model = find_model(*config.model); model != nullptr && card.model.empty()) {
    card.preprocessing.height = card.preprocessing.width = model->image_size;
    if (is_small(card.preprocessing)) card.preprocessing.crop_ratio = 1;
  }
  if (config.channels.value_or(card.preprocessing.channels) != card.preprocessing.channels) {
    fail_data("{}: takes {} channels, and images are converted to that. Leave out --channels.",
              weights.origin(), card.preprocessing.channels);
  }
  return card;
}

std::vector<std::string> choose_classes(const RunConfig& config, const ImageSet& set) {
  const Index found = std::ssize(set.classes);
  const Index wanted = config.classes.value_or(found);
  if (!set.numbering && found > wanted) {
    fail_data("{}: has {} classes, so some labels are past --classes {}. Raise it or leave it out.",
              set.origin, found, wanted);
  }
  std::vector<std::string> classes =
      numbered_classes(wanted, set.numbering.value_or(Numbering{}).first);
  std::copy_n(set.classes.begin(), std::min(found, wanted), classes.begin());
  return classes;
}

ModelCard card_from_data(RunConfig& config, Task task, const ImageSet& set, const EventSink& sink) {
  const Survey survey = survey_images(set, decoding_of(config));
  if (const auto dark = intensity_warning(set.origin, survey.deep_peak, survey.deep_brightest)) {
    sink(event::Warning{*dark});
  }
  const bool small = config.image_size.value_or(survey.longest_side) <= small_image_side;
  fill_in(config.model, small && task == Task::train ? "resnet20" : "resnet50");
  fill_in(config.channels, survey.has_colour ? 3 : 1);

  ModelCard card{"", choose_classes(config, set), {}};
  Preprocessing& input = card.preprocessing;
  const Model* model = find_model(*config.model);
  input.height = input.width = small ? 32 : 224;
  if (model != nullptr) input.height = input.width = model->image_size;
  if (small && survey.common_height > 0) {
    input.height = survey.common_height;
    input.width = survey.common_width;
  }
  input = preprocessing_of(config, input);
  input.channels = *config.channels;
  input.statistics = input.channels == 3 ? survey.rgb : survey.grey;
  choose_augment(config, set, input);
  // Random crops make things look larger, and scoring must see them at that scale too.
  if (config.augment != Augment::imagenet) input.crop_ratio = 1;
  return card;
}

ModelCard card_for_synthetic_images(RunConfig& config) {
  fill_in(config.model, "resnet50");
  const Model& model = model_named(*config.model);
  ModelCard card{"", numbered_classes(config.classes.value_or(model.classes)), {}};
  card.preprocessing.height = card.preprocessing.width = model.image_size;
  card.preprocessing.channels = config.channels.value_or(3);
  return card;
}

/// Leaves the size in `batch_size`, and returns the global one.
Index choose_batch_size(RunConfig& config, const Splits& data, bool small, Index ranks) {
  const Index parts = ranks * config.accumulate.value_or(1);
  if (const auto global = std::exchange(config.global_batch_size, std::nullopt)) {
    if (*global % parts != 0) {
      fail_usage(
          "--global-batch-size {}: does not divide into {} batches, one for each rank and "
          "--accumulate. "
          "Choose a multiple of {}.",
          *global, parts, parts);
    }
    config.batch_size = *global / parts;
  }
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  fill_in(config.batch_size,
          std::clamp<Index>(set ? set->size() / parts : max_batch_size, 1, small ? 128 : 32));
  if (!data.train && set)
    config.batch_size = std::min(*config.batch_size, divide_up(set->size(), ranks));
  const Index global = *config.batch_size * parts;
  if (data.train && data.train->size() < global) {
    fail_data("{}: has {} images, fewer than one batch of {}{}. Lower --batch-size or add images.",
              data.train->origin, data.train->size(), global, parts > 1 ? " over all ranks" : "");
  }
  return global;
}

}  // namespace

void choose_precision(RunConfig& config, Task task, const Backend& backend) {
  const bool gpu = !backend.shares_host_memory();
  // --allow-tf32 speaks of fp32, so whoever gives it alone means fp32.
  const bool allows_tf32 = config.allow_tf32.value_or(false);
  if (!config.precision && task == Task::train && gpu && !allows_tf32) config.auto_precision = true;
  fill_in(config.precision, config.auto_precision ? backend.fastest_precision() : Precision::fp32);
  if (allows_tf32 && config.precision == Precision::fp32 && gpu &&
      backend.supports(Precision::tf32)) {
    config.precision = Precision::tf32;
  }
}

ModelCard choose_card(RunConfig& config, Task task, const Splits& data,
                      const std::optional<SafetensorsFile>& weights, const EventSink& sink) {
  ModelCard card;
  if (weights) {
    card = card_from_weights(config, *weights);
  } else {
    card = data.train && !is_synthetic(*data.train)
               ? card_from_data(config, task, *data.train, sink)
               : card_for_synthetic_images(config);
  }
  card.preprocessing = preprocessing_of(config, card.preprocessing);
  if (data.train) choose_augment(config, *data.train, card.preprocessing);
  card.model = config.model.value();
  return card;
}

bool choose_head(const RunConfig& config, const Splits& data, ModelCard& card) {
  const bool labelled = data.train && !is_synthetic(*data.train);
  const std::vector<std::string> wanted =
      labelled ? choose_classes(config, *data.train)
               : numbered_classes(config.classes.value_or(std::ssize(card.classes)));
  bool fits = wanted.size() == card.classes.size();
  if (fits && labelled) {
    ImageSet trial = *data.train;
    fits = !data_error_from(
        [&] { adopt_classes(trial, card.classes, {"", !card.classes_are_named}); });
  }
  if (!config.new_head.value_or(!fits)) {
    // Weights that do not name their classes take the data's names.
    if (fits && !card.classes_are_named && labelled && !data.train->numbering)
      card.classes = wanted;
    return false;
  }
  card.classes = wanted;
  card.classes_are_named = true;
  return true;
}

void choose_recipe(RunConfig& config, Task task, const Splits& data, const ModelCard& card,
                   Index ranks) {
  const bool small = is_small(card.preprocessing);
  const Index global_batch = choose_batch_size(config, data, small, ranks);
  // Only training meets an image again, and a benchmark should not unless it is told to.
  if (task != Task::train) fill_in(config.ram_cache, 0);
  if (only_infers(task)) return;
  fill_in(config.seed, 1);
  if (task == Task::data_bench || task == Task::data_preview) {
    fill_in(config.steps, 100);
    fill_in(config.untimed_steps, 10);
    return;
  }
  choose_optimizer(config, small);
  if (task == Task::train) {
    const ImageSet& set = data.train.value();
    // The bundled sample takes about a minute on two cores.
    if (!config.steps) fill_in(config.epochs, set.origin == bundled_sample_name ? 6 : 10);
    choose_schedule(config, small, global_batch,
                    config.steps_per_epoch.value_or(set.size() / global_batch));
  } else {
    fill_in(config.lr, 0.001);
    fill_in(config.steps, 10);
    fill_in(config.untimed_steps, 2);
  }
  check_options_have_effect(config);
}

}  // namespace residua
