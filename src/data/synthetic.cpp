#include "data/synthetic.h"

#include "base/random.h"

namespace residua {

Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed) {
  Batch batch(shape);
  Random random(seed, Purpose::synthetic);
  for (std::uint8_t& pixel : batch.pixels) pixel = static_cast<std::uint8_t>(random.bits());
  for (std::int32_t& label : batch.labels) label = static_cast<std::int32_t>(random.below(classes));
  return batch;
}

ImageSet synthetic_set(Index images) {
  return {.origin = synthetic_name,
          .format = synthetic_name,
          .labels = std::vector<std::int32_t>(images),
          .classes = {"0"},
          .numbering = Numbering{},
          .name = [](Index image) { return fmt::format("noise {}", image + 1); },
          .kind = SetKind::synthetic};
}

bool is_synthetic(const ImageSet& set) { return set.kind == SetKind::synthetic; }

SyntheticBatches::SyntheticBatches(const ImageSet& set, Shape shape, BatchSharding sharding,
                                   std::uint64_t seed, bool training)
    : set_(set),
      sharding_(sharding),
      seed_(seed + sharding.rank),
      training_(training),
      batches_{synthetic_batch(shape, 1, seed_), synthetic_batch(shape, 1, seed_)} {
  for (Batch& batch : batches_) batch.same_pixels = true;
}

const Batch& SyntheticBatches::load(Index step) {
  Batch& batch = batches_.at(loads_++ % batches_.size());
  Random random(seed_, Purpose::synthetic, step + 1);
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    batch.labels[slot] = static_cast<std::int32_t>(random.below(std::ssize(set_.classes)));
    batch.weights[slot] = training_ || sharding_.positions(step).begin + slot < set_.size() ? 1 : 0;
  }
  return batch;
}

}  // namespace residua
