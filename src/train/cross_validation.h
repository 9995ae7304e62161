// --folds K: one ordinary run for each fold, one after another, each in a folder of its own.
//
// Resuming needs no state beyond those runs. A fold that has not begun takes the options of the
// first, as a resumed run would. It leaves out what was measured on the first fold's training
// images, because those are its own validation images.
#pragma once

#include "train/training.h"

namespace residua {

struct CrossValidation {
  /// This is empty under --no-save.
  RunFolder folder;
  Index folds = 0;
  /// These are the folds so far. Only the last may be unfinished.
  std::vector<TrainingOutcome> runs = {};

  [[nodiscard]] bool finished() const { return std::ssize(runs) == folds && runs.back().finished; }
  /// Returns the last validation of each finished fold. The best one would flatter, as it was
  /// picked on the same images.
  [[nodiscard]] std::vector<Scores> scores() const;
};

struct Spread {
  double mean = 0;
  /// This is the sample standard deviation.
  double deviation = 0;
};

/// Covers the metrics that all of two or more folds have.
[[nodiscard]] std::map<Metric, Spread> spread_over(const std::vector<Scores>& folds);

/// Returns the request for all folds if `request` asks for that, or if its --out holds a
/// cross-validation. It is collective.
[[nodiscard]] std::optional<Request> request_for_folds(Request request, World& world);

/// Trains until all folds are finished or one is stopped. `on_fold` is called before each.
[[nodiscard]] CrossValidation cross_validate(
    const Request& request, const EventSink& sink, SetupInputs inputs,
    const std::function<void(const CrossValidation&)>& on_fold);

}  // namespace residua
