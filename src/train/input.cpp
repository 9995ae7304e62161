#include "train/input.h"

#include "base/error.h"
#include "data/classes.h"
#include "data/fetch.h"
#include "data/open.h"
#include "data/sample.h"
#include "data/split.h"
#include "data/synthetic.h"

namespace residua {
namespace {

template <class T>
void take(T& target, const std::optional<T>& option) {
  if (option) target = *option;
}

OpenOptions open_options(const RunConfig& config, Task task, const EventSink& sink) {
  return {
      .list = {{config.path_column, config.label_column, config.group_column}, config.image_folder},
      .index_folder = config.index_folder,
      .first_label = config.first_label,
      .val_split = config.val_split,
      .allow_unlabelled = task == Task::predict || task == Task::data_check ||
                          task == Task::data_bench || task == Task::data_preview,
      .notices = notices_to(sink)};
}

bool names_noise(const std::optional<std::string>& given) {
  std::error_code ignored;
  return given == synthetic_name && !std::filesystem::exists(*given, ignored);
}

/// Synthetic splits are as large as ImageNet's.
ImageSet open_validation(const RunConfig& config, const std::string& given,
                         const OpenOptions& options) {
  if (names_noise(given))
    return synthetic_set(std::max<Index>(config.val_images.value_or(50'000), 1));
  return open_for_scoring(locate_data(given, options.notices), options);
}

void limit_validation(const RunConfig& config, Task task, std::optional<ImageSet>& set) {
  const bool repeat = config.val_repeat.value_or(false);
  if (repeat && !config.val_images) fail_usage("--val-repeat needs --val-images. Add it.");
  if (!set || !config.val_images) return;
  if (config.val_images == 0) {
    if (task != Task::train) fail_usage("--val-images 0: leaves nothing to do. Give more.");
    set.reset();
  } else if (config.val_images < set->size() || (repeat && config.val_images > set->size())) {
    std::vector<std::uint32_t> positions(*config.val_images);
    for (Index i = 0; i < std::ssize(positions); ++i)
      positions[i] = static_cast<std::uint32_t>(i % set->size());
    set = subset_of(*set, std::move(positions));
  }
}

}  // namespace

Notices notices_to(const EventSink& sink) {
  return {warnings_to(sink), [sink](std::string_view work, Index done, Index total) {
            sink(event::Progress{std::string(work), done, total});
          }};
}

Splits open_data(const RunConfig& config, Task task, const EventSink& sink) {
  if (config.val_split && config.val_data) {
    fail_usage("--val-split and --val-data both give the validation images. Keep one.");
  }
  const OpenOptions options = open_options(config, task, sink);
  const std::filesystem::path path = locate_data(config.data.value_or(""), options.notices);
  Splits data;
  if (!config.data) {
    if (task == Task::train) data = bundled_sample();
    if (data.train && config.val_split) data = hold_out(*data.train, *config.val_split);
  } else if (task == Task::eval || task == Task::predict) {
    data.validation = open_validation(config, *config.data, options);
  } else if (names_noise(config.data) && (task == Task::train || task == Task::bench)) {
    if (config.val_split)
      fail_usage("--val-split: synthetic images cannot be split. Use --val-data synthetic.");
    data.train = synthetic_set(1'281'167);
  } else if (task == Task::bench || task == Task::data_bench || task == Task::data_preview) {
    data.train = open_for_training(path, options);
  } else {
    data = open_splits(path, options);
  }
  if (config.val_data) data.validation = open_validation(config, *config.val_data, options);
  settle_first_label(data, config.first_label);
  limit_validation(config, task, data.validation);
  return data;
}

DecodeOptions decoding_of(const RunConfig& config, DecodeOptions base) {
  if (config.ignore_exif) base.exif = !*config.ignore_exif;
  if (config.intensity_range) base.intensity_range = config.intensity_range;
  return base;
}

Preprocessing preprocessing_of(const RunConfig& config, Preprocessing base) {
  take(base.height, config.image_size);
  take(base.width, config.image_size);
  take(base.crop_ratio, config.crop_ratio);
  take(base.statistics.mean, config.mean);
  take(base.statistics.deviation, config.deviation);
  take(base.interpolation, config.interpolation);
  base.decoding = decoding_of(config, base.decoding);
  return base;
}

Augmentation augmentation_of(const RunConfig& config) {
  Augmentation chosen{.crop = config.augment.value(), .pad = config.pad};
  if ((config.crop_area || config.crop_aspect) && chosen.crop != Augment::imagenet) {
    fail_usage("--crop-area and --crop-aspect shape the crops of --augment imagenet. Add that.");
  }
  if (config.pad && chosen.crop != Augment::crop_flip) {
    fail_usage("--pad is the shift of --augment crop-flip. Add that.");
  }
  if ((config.rand_ops || config.rand_magnitude) && config.auto_augment != AutoAugment::rand) {
    fail_usage("--rand-ops and --rand-magnitude belong to --auto-augment rand. Add that.");
  }
  chosen.flip = config.flip.value_or(chosen.crop == Augment::none ? Flip::none : Flip::horizontal);
  take(chosen.area, config.crop_area);
  take(chosen.aspect, config.crop_aspect);
  take(chosen.automatic, config.auto_augment);
  take(chosen.rand_operations, config.rand_ops);
  take(chosen.rand_magnitude, config.rand_magnitude);
  take(chosen.colour_jitter, config.color_jitter);
  take(chosen.hue_jitter, config.hue_jitter);
  take(chosen.erase_probability, config.random_erase);
  take(chosen.mixup, config.mixup);
  take(chosen.cutmix, config.cutmix);
  if (config.decode == Decoder::gpu && !chosen.only_crops()) {
    fail_usage(
        "--decode gpu crops and flips, but does not jitter, erase, mix or auto-augment. Use "
        "--decode cpu.");
  }
  return chosen;
}

}  // namespace residua
