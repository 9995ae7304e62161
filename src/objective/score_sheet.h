#pragma once

#include <cstdint>
#include <span>

#include "objective/metric.h"

namespace residua {

/// What is known of one image: its class, or else a row of targets in which NaN is a missing one.
struct Truth {
  Index label = 0;
  std::span<const double> targets = {};
};

/// Whether a multi-label network that gives a label this probability predicts the label.
[[nodiscard]] constexpr bool predicts_label(double probability) { return probability > 0.5; }

/// A network's outputs for the images of a split, beside the truth.
class ScoreSheet {
 public:
  /// Past this many images times classes, a sheet is not complete().
  static constexpr Index most_probabilities = 4'000'000;

  /// What classifying keeps of every image, however many classes there are.
  struct Choice {
    Index label = 0;
    Index predicted = 0;
    /// So many classes rank before the true one. A tie goes to the earlier class.
    Index place = 0;
    double label_probability = 0;
    double predicted_probability = 0;
  };

  struct Row {
    Index sample = 0;
    double loss = 0;
    Choice choice = {};
    /// These are the probabilities, or a regression's predictions.
    std::vector<double> values = {};
    /// Classifying has none. Otherwise each value has one.
    std::vector<double> targets = {};
    /// If only some outputs are kept, this says which, in rising order.
    std::vector<Index> kept = {};

    /// Returns the class or target that values[position] belongs to.
    [[nodiscard]] Index output_at(Index position) const {
      return kept.empty() ? position : kept[position];
    }
  };

  /// `images` is the size of the whole split, over all ranks.
  ScoreSheet(Task task, std::vector<std::string> names, Index images);

  /// `sample` is the image's position in its set. `outputs` are logits, or for a regression the
  /// predictions in the targets' own units. They must be finite.
  void add(Index sample, std::span<const double> outputs, Truth truth, double loss);

  /// These two pass sheets between ranks. merge() replaces the rows by those of all `packed`
  /// sheets, in the order of the set.
  [[nodiscard]] std::string packed() const;
  void merge(const std::vector<std::string>& packed);

  [[nodiscard]] Index size() const { return std::ssize(rows_); }
  [[nodiscard]] Task task() const { return task_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// A complete sheet keeps every output, as a regression's always does. Any other keeps no values
  /// for classifying, and for multi-label leaves out the labels that are rightly not predicted.
  [[nodiscard]] bool complete() const { return complete_; }
  /// Lists the rows in the order of the set, whatever the order in which they were added.
  [[nodiscard]] std::vector<const Row*> rows() const;

 private:
  Task task_;
  std::vector<std::string> names_;
  bool complete_;
  std::vector<Row> rows_;
};

}  // namespace residua
