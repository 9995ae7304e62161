#pragma once

#include <memory>
#include <set>

#include "data/augment/augmentation.h"
#include "data/image_set.h"
#include "data/sampler.h"
#include "data/synthetic.h"

namespace residua {

struct LoaderOptions {
  Preprocessing preprocessing;
  BatchSharding sharding;
  /// With one it is training, which shuffles each epoch and drops its last short batch. Otherwise
  /// there is one pass in order, whose last batch is filled up with slots of weight zero.
  std::optional<Augmentation> augmentation = {};
  std::uint64_t seed = 0;
  /// A damaged image keeps its slot, at weight zero, until there are more than this many.
  std::optional<Index> max_bad_images = {};
  /// Told once about each damaged image, and about a device's decoder that does not keep up.
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
  /// As ImageCache takes it.
  std::optional<Index> cache_bytes = {};
  /// Decode ahead on threads of its own, for when the cores are not computing. Otherwise those
  /// only read ahead, and load() decodes on the shared pool.
  bool decode_ahead = false;
  /// It must outlive the loader.
  DeviceDecoder* decoder = nullptr;
  /// Called before it waits for a batch, so that time in which a device works does not count.
  std::function<void()> before_waiting = [] {};
  /// How long the device has had no step to run, which is how its decoder's delay is measured.
  std::function<double()> device_idle_seconds = [] { return 0.0; };
};

/// Prepares batches ahead, in a bounded ring. A batch depends on the options and its step alone.
class Loader {
 public:
  /// How many batches it holds.
  static constexpr Index ring_size = 4;

  /// `set` must outlive the loader.
  Loader(const ImageSet& set, LoaderOptions options);
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

  [[nodiscard]] Index batches_per_epoch() const;
  /// Stays valid while one more batch is loaded, so that loading can overlap a device's step.
  /// Steps in order are the fastest.
  [[nodiscard]] const Batch& load(Index step);

  /// The images that could not be read so far.
  [[nodiscard]] const std::set<Index>& skipped() const;
  /// Throws a data error if all ranks together have skipped more than the limit.
  void check_skipped_in_all(Index count) const;
  /// How long load() has held its caller up so far.
  [[nodiscard]] double waited_seconds() const;

 private:
  class Ring;

  std::unique_ptr<Ring> ring_;
};

}  // namespace residua
