#include "data/synthetic.h"

#include "base/random.h"

namespace residua {

Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed, DType pixel_type) {
  Batch batch(shape, pixel_type);
  Random random(seed, Purpose::synthetic);
  const Canvas all{shape.n * shape.h, shape.w, shape.c, batch.pixels.data(), pixel_type};
  visit_samples(all, [&](auto levels) {
    for (auto& level : levels) level = static_cast<std::uint8_t>(random.bits());
  });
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
