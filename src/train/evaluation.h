#pragma once

#include <map>

#include "residua/prediction.h"
#include "train/job.h"

namespace residua {

/// How many images of each class were taken for each class.
struct Confusion {
  struct Tally {
    Index images = 0;
    Index correct = 0;

    [[nodiscard]] double top1() const {
      return static_cast<double>(correct) / static_cast<double>(images);
    }
  };

  /// Past this, the whole matrix is not written out.
  static constexpr Index most_classes_shown = 2048;

  std::vector<std::string> classes;
  /// By true and by predicted class, without the zeros.
  std::map<std::pair<Index, Index>, Index> counts = {};

  [[nodiscard]] std::vector<Index> row(Index label) const;
  [[nodiscard]] std::vector<Tally> per_class() const;
};

/// Scores each readable image of the loader's set exactly once, over all ranks, and counts it in
/// `confusion` unless that is null.
[[nodiscard]] Scores evaluate(Engine& engine, Loader& loader, const EventSink& sink,
                              Confusion* confusion = nullptr);

/// A prediction for each readable image, in the set's order. Logits are kept only if asked for.
[[nodiscard]] std::vector<Prediction> predict_images(const Job& job, Engine& engine,
                                                     const ImageSet& set, bool keep_logits);

}  // namespace residua
