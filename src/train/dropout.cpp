#include "train/dropout.h"

#include <bit>
#include <cstring>

#include "base/random.h"

namespace residua {

void write_dropout_scales(Engine& engine) {
  static_assert(op::NormRow::scale == 0);
  for (const Node& node : engine.network().nodes()) {
    if (const auto* dropout = std::get_if<layer::Dropout>(&node.layer)) {
      engine.write(dropout->table_buffer(), 0,
                   std::vector(node.shape.c, static_cast<float>(1 / (1 - dropout->rate))));
    }
  }
}

void write_dropout_masks(Engine& engine, Index step) {
  const ProgramSpec& spec = engine.spec();
  Random random(spec.seed, Purpose::dropout, spec.sharing.rank, step);
  std::array<std::uint8_t, 16384> piece{};
  for (const Node& node : engine.network().nodes()) {
    const auto* dropout = std::get_if<layer::Dropout>(&node.layer);
    if (dropout == nullptr) continue;
    const std::string buffer = dropout->mask_buffer();
    const Index bytes = spec.batch_size * mask_shape(node.shape).elements();
    // A bit of `keep` at a time, from its last, makes all of a word's bits 1 with that chance.
    const auto keep =
        static_cast<std::uint32_t>(std::min((1 - dropout->rate) * 65536 + 0.5, 65535.0));
    for (Index at = 0; at < bytes; at += std::ssize(piece)) {
      const Index count = std::min(std::ssize(piece), bytes - at);
      for (Index i = 0; i < count; i += 8) {
        std::uint64_t word = 0;
        for (int bit = std::countr_zero(keep); bit < 16; ++bit) {
          word = (keep >> bit & 1U) != 0 ? word | random.bits() : word & random.bits();
        }
        std::memcpy(&piece.at(i), &word, sizeof word);
      }
      engine.runtime().upload(buffer, at, piece.data(), count);
    }
  }
}

}  // namespace residua
