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

OpenOptions open_options(const DataSettings& settings, Command command, const Notices& notices) {
  return {.list = {{if_set(settings.path_column), if_set(settings.label_column),
                    if_set(settings.group_column)},
                   if_set(settings.image_folder)},
          .index_folder = if_set(settings.index_folder),
          .first_label = if_set(settings.first_label),
          .val_split = settings.val_split > 0 ? std::optional(settings.val_split) : std::nullopt,
          .allow_unlabelled = is_any_of(command, Command::predict | Command::data_check |
                                                     Command::data_bench | Command::data_preview),
          .notices = notices};
}

bool names_noise(const std::string& given) {
  std::error_code ignored;
  return given == synthetic_name && !std::filesystem::exists(given, ignored);
}

// Synthetic splits are as large as ImageNet's.
ImageSet open_validation(const std::string& given, Index val_images, const OpenOptions& options) {
  if (names_noise(given))
    return synthetic_set(std::max<Index>(if_set(val_images).value_or(50'000), 1));
  return open_for_scoring(locate_data(given, options.notices), options);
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
    set = subset_of(*set, std::move(positions));
  }
}

}  // namespace

Splits open_data(const DataSettings& settings, Command command, const Notices& notices) {
  const OpenOptions options = open_options(settings, command, notices);
  if (options.val_split && !settings.val_path.empty())
    fail_usage("--val-split and --val-data both give the validation images.", Remedy("Keep one."));
  const std::filesystem::path path = locate_data(settings.path, notices);
  Splits data;
  if (settings.path.empty()) {
    if (command == Command::train) data = bundled_sample();
    if (data.train && options.val_split) data = hold_out(*data.train, settings.val_split);
  } else if (is_any_of(command, Command::eval | Command::predict)) {
    data.validation = open_validation(settings.path, settings.val_images, options);
  } else if (names_noise(settings.path) && is_any_of(command, Command::train | Command::bench)) {
    if (options.val_split)
      fail_usage(for_option("val-split"), "synthetic images cannot be split.",
                 Remedy("Use --val-data synthetic."));
    data.train = synthetic_set(1'281'167);
  } else if (is_any_of(command, Command::bench | Command::data_bench | Command::data_preview)) {
    data.train = open_for_training(path, options);
  } else {
    data = open_splits(path, options);
  }
  if (!settings.val_path.empty())
    data.validation = open_validation(settings.val_path, settings.val_images, options);
  settle_first_label(data, options.first_label);
  limit_validation(settings, command, data.validation);
  return data;
}

}  // namespace residua
