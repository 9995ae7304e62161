#pragma once

#include <memory>
#include <set>

#include "data/augment/augmentation.h"
#include "data/image_set.h"
#include "data/sampler.h"
#include "data/sampling.h"
#include "data/synthetic.h"

namespace residua {

struct LoaderOptions {
  Preprocessing preprocessing;
  BatchSharding sharding;
  /// With an augmentation the loader is for training: it shuffles each epoch and drops the last
  /// short batch. Without, it makes one pass in order and pads the last batch with slots of weight
  /// zero.
  std::optional<Augmentation> augmentation = {};
  /// If set, it makes that one pass even with an augmentation, and renders images as training does.
  bool in_order = false;
  Sampling sampling = Sampling::uniform;
  std::uint64_t seed = 0;
  /// A damaged image keeps its slot, at weight zero, until there are more than this many.
  std::optional<Index> max_bad_images = {};
  /// This is called once for each damaged image, and once for each trouble of a device's decoder.
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
  /// This is given each damaged image and its error first. It may throw to refuse the batch.
  std::function<void(Index, const std::string&)> before_skipping = {};
  /// This is the budget of the ImageCache.
  std::optional<Index> cache_bytes = {};
  /// If set, the loader's own threads decode ahead, which suits a run whose cores are not
  /// computing. Otherwise they only read ahead, and load() decodes on the shared pool.
  bool decode_ahead = false;
  /// The decoder must outlive the loader. It needs `decode_ahead`, and is used only if
  /// Renderer::suits_device().
  DeviceDecoder* decoder = nullptr;
  /// Under the same condition, images are kept here and cropped by the device.
  std::shared_ptr<DeviceImageStore> image_store = {};
  /// This is called before the loader waits for a batch. It lets the caller finish the device's
  /// step first, so that only idle time counts as waiting.
  std::function<void()> before_waiting = [] {};
  /// A device that can tell how long it has had no step to run gives this instead. Only that much
  /// of a wait then counts, and a batch that is a little late still arrives during the step.
  std::function<double()> device_idle_seconds = {};
};

/// Prepares batches ahead, in a bounded ring. A batch depends on the options and its step alone.
class Loader {
 public:
  /// The loader holds this many batches.
  static constexpr Index ring_size = 4;

  /// `set` must outlive the loader.
  Loader(const ImageSet& set, LoaderOptions options);
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

  [[nodiscard]] Index batches_per_epoch() const;
  /// Returns the batch with that number, counted from the start of the run. It stays valid through
  /// the next call, so that loading can overlap a device's step. Any batch may be asked for, but
  /// consecutive ones are the fastest.
  [[nodiscard]] const Batch& load(Index number);

  /// Returns the images that could not be read so far.
  [[nodiscard]] const std::set<Index>& skipped() const;
  /// Throws a data error if all ranks together have skipped more than the limit.
  void check_skipped_in_all(Index count) const;
  /// Returns the time for which load() has held its caller up so far.
  [[nodiscard]] double waited_seconds() const;

 private:
  class Ring;

  std::unique_ptr<Ring> ring_;
};

}  // namespace residua
