// Without augmentation, frozen layers give an image the same features in every epoch. So those are
// computed once and kept in memory, and only the layers after them are compiled for training.
#pragma once

#include "train/setup.h"

namespace residua {

/// The features of every image of one split, on every rank.
class FrozenFeatures {
 public:
  /// `front` computes the features, and `back` takes them. It is collective.
  FrozenFeatures(const RunSetup& setup, Engine& front, const Network& back, bool training);

  /// Returns the batch that the split's Loader would, with features in place of pixels.
  [[nodiscard]] const Batch& load(Index number);
  /// Returns a batch whose slot s holds `image_at(s)`. An image past the set's end only pads it.
  [[nodiscard]] const Batch& batch_of(const std::function<Index(Index slot)>& image_at);
  /// Returns the images that could not be read.
  [[nodiscard]] const std::set<Index>& skipped() const { return skipped_; }
  [[nodiscard]] Index bytes() const { return std::ssize(rows_); }

 private:
  const ImageSet& set_;
  bool training_;
  BatchSharding sharding_;
  Sampling sampling_;
  std::uint64_t seed_;
  std::vector<Batch> ring_;
  Index loaded_ = 0;
  std::string rows_;
  std::set<Index> skipped_;
  std::vector<Index> order_;
  Index ordered_epoch_ = -1;
};

/// Divides a run's network into the part that is computed once, which may be empty, and the part
/// that every step runs. Its constructor and fill() are collective.
class FeatureCache {
 public:
  FeatureCache(const RunSetup& setup, Index total_steps);

  [[nodiscard]] const Network& stepped_part() const { return stepped_part_; }
  /// Computes the features of both splits, unless every step runs the whole network.
  void fill();
  /// Returns null if a split's batches are images.
  [[nodiscard]] FrozenFeatures* of_split(bool training) {
    return (training ? training_ : validation_).get();
  }
  [[nodiscard]] Index bytes() const;

 private:
  const RunSetup& setup_;
  /// The outputs of this node are the features.
  std::optional<int> cut_;
  Network stepped_part_;
  std::unique_ptr<FrozenFeatures> training_, validation_;
};

}  // namespace residua
