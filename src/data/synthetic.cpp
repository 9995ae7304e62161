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

}  // namespace residua
