#pragma once

#include <array>
#include <set>

#include "data/image/transform.h"
#include "data/image_set.h"
#include "graph/batch.h"

namespace residua {

struct LoaderOptions {
  Preprocessing preprocessing;
  Index batch_size = 1;
  /// Training shuffles each epoch and drops its last short batch. Otherwise there is one pass in
  /// order, whose last batch is filled up with slots of weight zero.
  bool training = false;
  Augment augment = Augment::none;
  std::uint64_t seed = 0;
  /// A damaged image keeps its slot, at weight zero, until there are more than this many.
  Index max_bad_images = 0;
  /// Told once about each damaged image.
  std::function<void(const std::string&)> warn;
};

/// Decodes batches on the shared threads. A batch depends on the options and its step alone.
class Loader {
 public:
  /// `set` must outlive the loader.
  Loader(const ImageSet& set, LoaderOptions options);

  [[nodiscard]] Index steps_per_epoch() const;
  /// Stays valid while one more batch is loaded, so that loading can overlap a device's step.
  [[nodiscard]] const Batch& load(Index step);
  /// How many different images could not be read so far.
  [[nodiscard]] Index skipped_images() const { return std::ssize(damaged_); }

 private:
  [[nodiscard]] Index sample_at(Index position) const;
  void note_damage(Index sample, const std::string& message);

  const ImageSet* set_;
  LoaderOptions options_;
  std::array<Batch, 2> batches_;
  Index loads_ = 0;
  Index epoch_ = -1;
  std::vector<Index> order_;
  std::vector<std::string> errors_;
  std::set<Index> damaged_;
};

/// Noise with random labels, for timing without a data set.
[[nodiscard]] Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed);

}  // namespace residua
