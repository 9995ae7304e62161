// A loader whose failure leaves a run able to save.
//
// A batch is loaded in the middle of a step, and on one rank alone. An error thrown there would
// leave the state half updated and the other ranks waiting in a collective. So the error is kept,
// and a blank batch stands in until the ranks next agree on whether to go on, which they do before
// that batch can change a weight.
//
// Data that vanishes, so that more images are lost than may be skipped, is such a failure from its
// first image on. Skipping them up to the limit would put steps into the checkpoint that an
// unbroken run never took.
#pragma once

#include <ctime>

#include "train/frozen_features.h"

namespace residua {

class GuardedLoader {
 public:
  /// If the cache holds the split's features, the batches come from those and no image is read.
  GuardedLoader(const RunSetup& setup, bool training, FeatureCache& cache);
  GuardedLoader(const GuardedLoader&) = delete;
  GuardedLoader& operator=(const GuardedLoader&) = delete;

  /// As Loader::load(), but it never throws.
  [[nodiscard]] const Batch& load(Index number);
  [[nodiscard]] const Batch& load_or_throw(Index number);
  [[nodiscard]] bool failed() const { return blank_.has_value(); }
  /// Returns the error of the lowest rank that has failed. It is collective, and one must have.
  [[nodiscard]] Problem shared_failure(World& world) const;

  /// Returns the damaged images of the batches that load() has delivered.
  [[nodiscard]] const std::set<Index>& skipped() const { return skipped_; }
  [[nodiscard]] Loader& unguarded() { return loader_; }

 private:
  [[nodiscard]] LoaderOptions options_for(const RunSetup& setup, bool training);
  void refuse_vanished(Index image, const std::string& message);
  [[nodiscard]] bool has_lost_too_many(Index unreadable);

  const ImageSet& set_;
  FrozenFeatures* features_;
  Fingerprint fingerprint_;
  Shape shape_;
  DecodeOptions decoding_;
  timespec started_{};
  Index max_bad_images_;
  std::vector<bool> touched_;
  Loader loader_;
  std::set<Index> skipped_;
  /// The error as pack_result() gives it.
  std::string failure_;
  std::optional<Batch> blank_;
};

}  // namespace residua
