#pragma once

#include <span>
#include <vector>

#include "base/index.h"

namespace residua {

/// A block of memory that is needed from launch `first` to launch `last`, both included. No other
/// block may use its bytes in either, so a kernel cannot write over an input that it still reads.
struct Lifetime {
  Index bytes = 0;
  Index first = 0;
  Index last = 0;
};

struct ArenaPlan {
  std::vector<Index> offsets;
  Index bytes = 0;
};

/// Places blocks in one arena; allocates nothing. Two blocks share bytes only if their lifetimes do
/// not overlap. Offsets come in input order, each a multiple of `alignment`.
[[nodiscard]] ArenaPlan plan_arena(std::span<const Lifetime> blocks, Index alignment);

}  // namespace residua
