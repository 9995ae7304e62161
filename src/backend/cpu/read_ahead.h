#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/index.h"

namespace residua::cpu {

/// An address to prefetch. It is never dereferenced, so it need not be valid.
using Address = std::uintptr_t;

inline Address address_of(const void* place) { return reinterpret_cast<Address>(place); }

/// Prefetches into the L2 cache.
inline void prefetch(Address line) {
  __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// A queue of memory that the next block will need. The product's kernel prefetches it a cache line
/// at a time between its multiplications, so that neither waits for the other.
class ReadAhead {
 public:
  static constexpr Index line_bytes = 64;
  /// Each turn takes one line from this many places. The hardware prefetcher then follows all of
  /// them, which is twice as fast as following one.
  static constexpr Index ways = 8;

  /// A region that is cut into pieces. The turns advance through `ways` pieces side by side, and
  /// then move on to the next `ways` pieces.
  struct Run {
    Address start = 0;
    Index way_stride = 0;
    Index piece_lines = 0;
    Index turns = 0;
    Index line = 0;

    /// Writes the addresses of up to `most` turns, and returns their number.
    Index take(Index most, Address* lines) {
      const Index count = std::min(most, turns);
      std::array<Address, ways> offsets{};
      for (Index way = 0; way < ways; ++way) offsets[way] = way * way_stride;
      for (Index left = count; left > 0;) {
        const Index some = std::min(left, piece_lines - line);
        Address first = start + line * line_bytes;
        for (Index turn = 0; turn < some; ++turn, first += line_bytes, lines += ways) {
#pragma omp simd
          for (Index way = 0; way < ways; ++way) lines[way] = first + offsets[way];
        }
        left -= some;
        line += some;
        if (line < piece_lines) break;
        line = 0;
        start += ways * way_stride;
      }
      turns -= count;
      return count * ways;
    }
  };

  [[nodiscard]] static Run run_over(const void* start, Index bytes) {
    const Index turns = divide_up(bytes, ways * line_bytes);
    return {address_of(start), turns * line_bytes, turns, turns};
  }

  /// Queues a range. It ignores a null `start`.
  void add(const void* start, Index bytes) { add(run_over(start, bytes)); }

  /// Queues `pieces` ranges of `bytes` each, which begin `stride` bytes apart.
  void add(const void* start, Index bytes, Index pieces, Index stride) {
    const Index lines = divide_up(bytes, line_bytes);
    add({address_of(start), stride, lines, divide_up(pieces, ways) * lines});
  }

  /// Spreads all that is queued evenly over the next `work` multiply-adds.
  void spread_over(Index work) {
    rate_ = static_cast<float>(turns_) / static_cast<float>(std::max<Index>(work, 1));
  }

  /// Writes the addresses that are due during `work` multiply-adds, up to `most`, and returns their
  /// number.
  Index take(Index work, Address* lines, Index most) {
    if (next_ == count_) return 0;
    owed_ += rate_ * static_cast<float>(work);
    const Index due = std::min(static_cast<Index>(owed_), most / ways) * ways;
    Index taken = 0;
    while (taken < due && next_ < count_) {
      taken += runs_[next_].take((due - taken) / ways, lines + taken);
      if (runs_[next_].turns == 0) ++next_;
    }
    owed_ -= static_cast<float>(taken) / ways;
    return taken;
  }

 private:
  void add(const Run& run) {
    const auto same = [&](const Run& other) { return other.start == run.start; };
    if (run.start == 0 || run.turns <= 0 || count_ == std::ssize(runs_) ||
        std::any_of(runs_.begin(), runs_.begin() + count_, same))
      return;
    runs_[count_++] = run;
    turns_ += run.turns;
  }

  std::array<Run, 8> runs_{};
  Index count_ = 0;
  Index next_ = 0;
  Index turns_ = 0;
  float rate_ = 0;
  float owed_ = 0;
};

}  // namespace residua::cpu
