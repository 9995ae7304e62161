#include "data/loader.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "data/sampler.h"

namespace residua {
namespace {

/// Batch norm sees unused slots too, so they get a real image rather than stale bytes.
void fill_unused_slots(Batch& batch) {
  const auto used = std::ranges::find(batch.weights, 1.0F);
  if (used == batch.weights.end()) return;
  const Index bytes = batch.shape.elements() / batch.shape.n;
  const std::uint8_t* image = &batch.pixels[(used - batch.weights.begin()) * bytes];
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    if (batch.weights[slot] == 0) std::copy_n(image, bytes, &batch.pixels[slot * bytes]);
  }
}

}  // namespace

Loader::Loader(const ImageSet& set, LoaderOptions options)
    : set_(&set),
      options_(std::move(options)),
      batches_{Batch(options_.preprocessing.batch_shape(options_.batch_size)),
               Batch(options_.preprocessing.batch_shape(options_.batch_size))},
      errors_(options_.batch_size) {
  require(steps_per_epoch() > 0, "a set fills a batch");
}

Index Loader::steps_per_epoch() const {
  return options_.training ? set_->size() / options_.batch_size
                           : divide_up(set_->size(), options_.batch_size);
}

const Batch& Loader::load(Index step) {
  const Index epoch = step / steps_per_epoch();
  if (options_.training && epoch != epoch_) {
    order_ = shuffled_order(set_->size(), options_.seed, epoch);
    epoch_ = epoch;
  }
  const Index first = step % steps_per_epoch() * options_.batch_size;
  const Index count = std::min(options_.batch_size, set_->size() - first);
  Batch& batch = batches_[loads_++ % 2];
  std::ranges::fill(batch.weights, 0.0F);
  parallel_parts(count, [&](Index slot) {
    const Index sample = sample_at(first + slot);
    batch.labels[slot] = set_->labels[sample];
    try {
      const Image image = transform(set_->load(sample), options_.preprocessing, options_.augment,
                                    Random(options_.seed, Purpose::augmentation, epoch, sample));
      std::ranges::copy(image.pixels, &batch.pixels[slot * image.pixels.size()]);
      batch.weights[slot] = 1;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::data) throw;
      errors_[slot] = error.what();
    }
  });
  for (Index slot = 0; slot < count; ++slot) {
    if (batch.weights[slot] == 0) note_damage(sample_at(first + slot), errors_[slot]);
  }
  fill_unused_slots(batch);
  return batch;
}

Index Loader::sample_at(Index position) const {
  return options_.training ? order_[position] : position;
}

void Loader::note_damage(Index sample, const std::string& message) {
  if (!damaged_.insert(sample).second) return;
  if (skipped_images() == set_->size()) fail_data("{}", message);
  if (skipped_images() > options_.max_bad_images) {
    fail_data("{} Or raise --max-bad-images, now {}, to skip it.", message,
              options_.max_bad_images);
  }
  options_.warn("skipping " + message);
}

Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed) {
  Batch batch(shape);
  Random random(seed, Purpose::synthetic);
  for (std::uint8_t& pixel : batch.pixels) pixel = static_cast<std::uint8_t>(random.bits());
  for (std::int32_t& label : batch.labels) label = static_cast<std::int32_t>(random.below(classes));
  return batch;
}

}  // namespace residua
