#pragma once

#include <cstdint>

namespace residua {

/// The type of all sizes and positions. It is signed, because padding makes coordinates negative.
using Index = std::int64_t;

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] constexpr Index size() const { return end - begin; }
};

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return divide_up(value, step) * step; }

/// Returns the `part`-th of `parts` nearly equal pieces of [0, count).
constexpr Range share_of(Index count, Index part, Index parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace residua
