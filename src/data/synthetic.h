#pragma once

#include <array>

#include "data/image_set.h"
#include "data/sampler.h"
#include "graph/batch.h"

// Noise with random labels, for timing without a data set.
namespace residua {

/// Its name as --data, and its format.
inline constexpr const char* synthetic_name = "synthetic";

[[nodiscard]] Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed);

/// It stands for so many images, of whatever size and classes a loader is asked for.
[[nodiscard]] ImageSet synthetic_set(Index images);
[[nodiscard]] bool is_synthetic(const ImageSet& set);

/// Such a set's batches: always the same pixels, with new labels so that the loss cannot fall.
class SyntheticBatches {
 public:
  SyntheticBatches(const ImageSet& set, Shape shape, BatchSharding sharding, std::uint64_t seed,
                   bool training);

  /// As Loader::load().
  [[nodiscard]] const Batch& load(Index step);

 private:
  const ImageSet& set_;
  BatchSharding sharding_;
  std::uint64_t seed_;
  bool training_;
  std::array<Batch, 2> batches_;
  std::size_t loads_ = 0;
};

}  // namespace residua
