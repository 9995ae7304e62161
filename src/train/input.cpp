#include "train/input.h"

#include "base/error.h"
#include "data/classes.h"
#include "data/fetch.h"
#include "data/label_checks.h"
#include "data/open.h"
#include "data/sample.h"
#include "data/split.h"
#include "data/synthetic.h"

namespace residua {
namespace {

void check_split_flags(const DataSettings& settings) {
  if (settings.val_split > 0 && !settings.val_path.empty())
    fail_usage("--val-split and --val-data both give the validation images.", Remedy("Keep one."));
  if (settings.folds == unset) {
    if (settings.fold != unset) fail_usage("--fold needs --folds.", Remedy("Add it."));
    return;
  }
  if (settings.val_split > 0)
    fail_usage("--folds and --val-split both give the validation images.", Remedy("Keep one."));
  if (!settings.val_path.empty())
    fail_usage("--folds and --val-data both give the validation images.", Remedy("Keep one."));
  if (settings.fold == unset) {
    fail_usage(for_option("folds", settings.folds), "only train goes through all folds.",
               Remedy("Add --fold with a number from 1 to {}.", settings.folds));
  }
  if (settings.fold > settings.folds) {
    fail_usage(for_option("fold", settings.fold), "there are only {} folds.", settings.folds,
               Remedy("Give a number from 1 to {}, or raise --folds.", settings.folds));
  }
}

bool names_noise(const std::string& given) {
  std::error_code ignored;
  return given == synthetic_name && !std::filesystem::exists(given, ignored);
}

void check_task_flags(const DataSettings& settings, Command command) {
  if (settings.task == Task::classify || command == Command::predict) return;
  const Subject task = for_option("task", name_of(settings.task));
  if (settings.task == Task::regression && settings.sampling == Sampling::balanced) {
    fail_usage(for_option("sampling", "balanced"), "a regression has no classes to balance.",
               Remedy("Leave it out."));
  }
  if (command == Command::data_pack) {
    fail_usage(task, "the records that data pack writes hold one class an image, and no targets.",
               Remedy("Train from the table itself. It and its images may be in one zip or tar."));
  }
  if (settings.labels_from != LabelSource::automatic) {
    fail_usage(task, "--labels-from gives only classes, and no targets.",
               Remedy("Leave it out, and give a table of paths and targets."));
  }
  if ((settings.path.empty() && command == Command::train) || names_noise(settings.path) ||
      names_noise(settings.val_path)) {
    fail_usage(task, "{} only classes, and no targets.",
               settings.path.empty() ? "the bundled sample has" : "synthetic images have",
               Remedy("Give --data a table of paths and targets, or NumPy arrays."));
  }
}

OpenOptions open_options(const DataSettings& settings, Command command, const Notices& notices) {
  return {.layout = {.columns = {if_set(settings.path_column), if_set(settings.label_column),
                                 if_set(settings.group_column), if_set(settings.split_column)},
                     .image_folder = if_set(settings.image_folder),
                     .index_folder = if_set(settings.index_folder),
                     .labels_from = settings.labels_from,
                     .skip_unlabelled = settings.skip_unlabelled,
                     .needs_labels = command != Command::predict,
                     .notices = notices,
                     .task = settings.task},
          .first_label = if_set(settings.first_label),
          .val_split = settings.val_split > 0 ? std::optional(settings.val_split) : std::nullopt,
          .allows_flat_folder = is_any_of(command, Command::bench | Command::data_check |
                                                       Command::data_bench | Command::data_preview),
          .with_test = command == Command::data_check,
          .split = split_named(settings.split),
          .fold = settings.fold != unset ? std::optional(Fold{settings.fold, settings.folds})
                                         : std::nullopt};
}

// Synthetic splits are as large as ImageNet's.
Splits open_validation(const std::string& given, Index val_images, const OpenOptions& options) {
  if (names_noise(given))
    return {std::nullopt, synthetic_set(std::max<Index>(if_set(val_images).value_or(50'000), 1))};
  return open_for_scoring(locate_data(given, options.layout.notices), options);
}

void replace_validation(Splits& data, Splits other) {
  if (data.validation && data.validation->kind == SetKind::ordinary) {
    data.left_out.push_back({"--val-data replaces the validation split", data.validation->size(),
                             data.validation->name(0)});
  }
  data.validation = std::move(other.validation);
  data.validation_is_test = other.validation_is_test;
  data.left_out.insert(data.left_out.end(), other.left_out.begin(), other.left_out.end());
}

void limit_validation(const DataSettings& settings, Command command, std::optional<ImageSet>& set) {
  const Index wanted = settings.val_images;
  if (settings.val_repeat && wanted == unset)
    fail_usage("--val-repeat needs --val-images.", Remedy("Add it."));
  if (!set || wanted == unset) return;
  if (wanted == 0) {
    if (command != Command::train)
      fail_usage(for_option("val-images", 0), "leaves nothing to do.", Remedy("Give more."));
    set.reset();
  } else if (wanted < set->size() || (settings.val_repeat && wanted > set->size())) {
    std::vector<std::uint32_t> positions(wanted);
    for (Index i = 0; i < wanted; ++i) positions[i] = static_cast<std::uint32_t>(i % set->size());
    // An image's copies are not independent, so the intervals resample them as one group.
    for (Index i = std::ssize(set->groups); wanted > set->size() && i < set->size(); ++i)
      set->groups.push_back(static_cast<std::int32_t>(i));
    set = subset_of(*set, std::move(positions));
  }
}

/// Images to predict need not have the model's targets, which have served to choose them.
void forget_targets(ImageSet& set) {
  if (set.task != Task::classify) mark_unlabelled(set);
}

void check_labels(Splits& data, Command command, const Notices& notices) {
  if (command == Command::predict) return;
  for (const ImageSet* set : data.sets()) check_one_label_each(*set, notices);
  if (!data.train || is_synthetic(*data.train)) return;
  if (command == Command::train) refuse_unlearnable_labels(*data.train);
  if (is_any_of(command, Command::train | Command::data_check | Command::data_pack))
    warn_of_odd_classes(*data.train, notices);
  if (!data.validation) warn_of_splits_in_names(*data.train, notices);
  // data check compares the images itself, as it reads them all.
  if (data.validation && !is_synthetic(*data.validation))
    warn_of_leaks(*data.train, *data.validation, /*with_images=*/command != Command::data_check,
                  notices);
}

}  // namespace

Splits open_data(DataSettings settings, Command command, const Notices& notices,
                 const std::vector<std::string>& earlier_classes, const GivenArrays& arrays) {
  if (arrays.data) settings.path = arrays.data->images.file;
  if (arrays.val_data) settings.val_path = arrays.val_data->images.file;
  check_split_flags(settings);
  check_task_flags(settings, command);
  OpenOptions options = open_options(settings, command, notices);
  options.layout.earlier_classes = earlier_classes;
  options.layout.arrays = arrays.data ? &*arrays.data : nullptr;
  const std::filesystem::path path = locate_data(settings.path, notices);
  Splits data;
  if (settings.path.empty()) {
    if (command == Command::train) data = bundled_sample();
    if (data.train && options.holds_out()) data = divide_for_validation(*data.train, options);
  } else if (is_any_of(command, Command::eval | Command::predict)) {
    data = open_validation(settings.path, settings.val_images, options);
  } else if (names_noise(settings.path) && is_any_of(command, Command::train | Command::bench)) {
    if (options.holds_out())
      fail_usage(for_option(options.fold ? "folds" : "val-split"),
                 "synthetic images cannot be split.", Remedy("Use --val-data synthetic."));
    data.train = synthetic_set(1'281'167);
  } else if (is_any_of(command, Command::bench | Command::data_bench | Command::data_preview)) {
    data = open_for_training(path, options);
  } else {
    data = open_splits(path, options);
  }
  if (!settings.val_path.empty()) {
    options.layout.arrays = arrays.val_data ? &*arrays.val_data : nullptr;
    if (data.train && data.train->task != Task::classify)
      options.layout.earlier_classes = data.train->classes;
    replace_validation(data, open_validation(settings.val_path, settings.val_images, options));
  }
  if (command == Command::predict && data.validation) forget_targets(*data.validation);
  settle_first_label(data, options.first_label);
  if (!settings.path.empty()) check_labels(data, command, notices);
  limit_validation(settings, command, data.validation);
  return data;
}

}  // namespace residua
