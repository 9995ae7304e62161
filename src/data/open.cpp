#include "data/open.h"

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/layout.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string_view word_for(SplitKind kind) {
  return std::array{"training", "validation", "test"}[static_cast<std::size_t>(kind)];
}

/// Opens the parts of a layout that a command wants, and accounts for the others.
class SplitOpener {
 public:
  SplitOpener(const fs::path& path, const OpenOptions& options)
      : path_(path), options_(options), layout_(find_layout(path, options.layout)) {
    splits_.left_out = layout_.left_out;
    splits_.remarks = layout_.remarks;
    if (options.fold && !has(SplitKind::train)) {
      fail_data(in_file(path), "has no training split for --folds to divide.",
                Remedy("Give the data that has one, or leave out --folds."));
    }
  }

  [[nodiscard]] bool has(SplitKind kind) const { return layout_.parts.contains(kind); }

  /// The test split serves for validation if there is no other with labels.
  [[nodiscard]] std::optional<SplitKind> validating_split() const {
    for (const SplitKind kind : {SplitKind::validation, SplitKind::test}) {
      if (has(kind) && layout_.parts.at(kind).labelled) return kind;
    }
    return std::nullopt;
  }

  [[nodiscard]] SplitKind leading_split() const {
    return has(SplitKind::train) ? SplitKind::train
                                 : validating_split().value_or(layout_.parts.begin()->first);
  }

  ImageSet take(SplitKind kind) {
    if (!has(kind)) {
      fail_data(in_file(path_), "has no {} split.", word_for(kind),
                Remedy("See its splits with data check. If a run held images out, repeat its "
                       "--val-split, or its --folds and --fold."));
    }
    const Part& part = layout_.parts.at(kind);
    if (!part.labelled && options_.layout.needs_labels &&
        !(layout_.is_flat && options_.allows_flat_folder)) {
      if (layout_.no_labels) raise_problem(*layout_.no_labels);
      fail_data(in_file(path_), "its {} split has no labels.", word_for(kind),
                Remedy("Give labelled images, or name the labels with --label-column."));
    }
    if (part.labelled && options_.layout.needs_labels && part.task != options_.layout.task) {
      fail_data(in_file(path_), "the format of its {} split gives only classes, and no {} targets.",
                word_for(kind), name_of(options_.layout.task),
                Remedy("Give a table of paths and targets, or NumPy arrays."));
    }
    ImageSet set = part.open();
    layout_.parts.erase(kind);
    splits_.left_out.insert(splits_.left_out.end(), set.left_out.begin(), set.left_out.end());
    return set;
  }

  /// Opens the leading split as the training split, and holds out --val-split or a fold of it.
  void open_training() {
    splits_.train = take(leading_split());
    if (!options_.holds_out()) return;
    Splits parts = divide_for_validation(*splits_.train, options_);
    splits_.train = std::move(parts.train);
    splits_.validation = std::move(parts.validation);
    splits_.remarks.insert(splits_.remarks.end(), parts.remarks.begin(), parts.remarks.end());
  }

  void open_validation(SplitKind kind) {
    splits_.validation = take(kind);
    splits_.validation_is_test = kind == SplitKind::test;
  }

  void open_all() {
    const std::optional<SplitKind> validating = validating_split();
    if (has(SplitKind::train) || !validating) open_training();
    if (validating && !splits_.validation) open_validation(*validating);
    if (options_.with_test && has(SplitKind::test) && layout_.parts.at(SplitKind::test).labelled) {
      // Competitions give test shards without labels, which shows only when they are read.
      if (const auto error = data_error_from([&] { splits_.test = take(SplitKind::test); }))
        options_.layout.notices.warn("the test split cannot be read: " + *error);
    }
    for (const auto& [kind, part] : layout_.parts) leave_out(kind, part);
  }

  void open_scored() {
    const bool had_training = has(SplitKind::train);
    const bool holds_out =
        options_.holds_out() && has(SplitKind::train) && options_.split != SplitKind::test;
    if (holds_out) {
      open_training();
      settle_first_label(splits_, options_.first_label);
      if (options_.split == SplitKind::train) splits_.validation = std::move(splits_.train);
      splits_.train.reset();
    } else if (options_.split && options_.split != SplitKind::validation) {
      splits_.validation = take(*options_.split);
    } else if (options_.split && has(SplitKind::validation)) {
      open_validation(SplitKind::validation);
    } else {
      open_validation(validating_split().value_or(options_.split.value_or(leading_split())));
    }
    std::vector<std::string> others;
    for (const auto& [kind, part] : layout_.parts)
      others.emplace_back(split_names[static_cast<std::size_t>(kind)]);
    if (others.empty()) return;
    splits_.remarks.push_back("--split chooses among its other splits: " + join(others, ", "));
    if (!options_.split && !holds_out && !has(SplitKind::train) && had_training) {
      options_.layout.notices.warn(
          fmt::format("{}: the training split is used, as no other has labels. With predict, "
                      "--split {} chooses another.",
                      path_.string(), others.back()));
    }
  }

  Splits finish() {
    settle_first_label(splits_, options_.first_label);
    return std::move(splits_);
  }

 private:
  void leave_out(SplitKind kind, const Part& part) {
    std::string reason = kind == SplitKind::test
                             ? "the test split is kept for eval --split test"
                             : fmt::format("{} replaces the validation split",
                                           options_.fold ? "--folds" : "--val-split");
    if (!part.labelled) reason = fmt::format("the {} split has no labels", word_for(kind));
    // Counting the images of shards would take a pass over them.
    if (part.files.empty() && part.labelled) {
      splits_.remarks.push_back(reason);
      return;
    }
    const ImageSet set = part.open();
    splits_.left_out.push_back({reason, set.size(), set.name(0)});
    if (kind == SplitKind::validation && !part.labelled) {
      options_.layout.notices.warn(
          fmt::format("{}: has no class folders and no list, so it does not serve for validation.",
                      set.origin));
    }
  }

  fs::path path_;
  const OpenOptions& options_;
  Layout layout_;
  Splits splits_;
};

}  // namespace

Splits divide_for_validation(const ImageSet& set, const OpenOptions& options) {
  return options.fold ? hold_out_fold(set, *options.fold, options.layout.notices)
                      : hold_out(set, options.val_split.value());
}

Splits open_splits(const fs::path& path, const OpenOptions& options) {
  SplitOpener opener(path, options);
  opener.open_all();
  return opener.finish();
}

Splits open_for_training(const fs::path& path, const OpenOptions& options) {
  SplitOpener opener(path, options);
  opener.open_training();
  Splits splits = opener.finish();
  splits.validation.reset();
  return splits;
}

Splits open_for_scoring(const fs::path& path, const OpenOptions& options) {
  Splits splits;
  const auto problem_with = [&](const OpenOptions& tried) {
    return data_problem_from([&] {
      SplitOpener opener(path, tried);
      opener.open_scored();
      splits = opener.finish();
    });
  };
  const std::optional<Problem> problem = problem_with(options);
  if (!problem) return splits;
  if (options.layout.needs_labels || options.holds_out()) raise_problem(*problem);
  // Images can be predicted whatever their labels and their layout.
  OpenOptions for_classes = options;
  for_classes.layout.task = Task::classify;
  for_classes.layout.earlier_classes.clear();
  if (options.layout.task != Task::classify && !problem_with(for_classes)) return splits;
  if (std::error_code ignored; options.split || options.layout.asks_for_table() ||
                               !fs::is_directory(path, ignored) || data_problem_from([&] {
                                 splits.validation =
                                     read_unlabelled({path}, options.layout.notices);
                               }))
    raise_problem(*problem);
  splits.left_out = splits.validation.value().left_out;
  return splits;
}

}  // namespace residua
