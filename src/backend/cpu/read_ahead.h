#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/index.h"

namespace residua::cpu {

/// It is only ever prefetched, so it need not be valid.
using Address = std::uintptr_t;

inline Address address_of(const void* place) { return reinterpret_cast<Address>(place); }

/// Into the second cache level.
inline void prefetch(Address line) {
  __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// Memory that will soon be wanted. The product's kernel fetches it a line at a time between its
/// multiplications, so that neither waits for the other.
class ReadAhead {
 public:
  static constexpr Index line_bytes = 64;
  /// A turn has a line from each of so many places. The processor then fetches ahead in all of
  /// them, and twice as fast as in one.
  static constexpr Index ways = 8;

  /// The turns go along `ways` pieces side by side, and then on to the next such group.
  struct Run {
    Address start = 0;
    Index way_stride = 0;
    Index piece_lines = 0;
    Index turns = 0;
    Index line = 0;

    /// Writes the addresses of up to `most` turns, and returns their number.
    Index take(Index most, Address* lines) {
      const Index count = std::min(most, turns);
      for (Index turn = 0; turn < count; ++turn) {
#pragma omp simd
        for (Index way = 0; way < ways; ++way)
          lines[turn * ways + way] = start + line * line_bytes + way * way_stride;
        if (++line < piece_lines) continue;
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

  /// Null adds nothing.
  void add(const void* start, Index bytes) { add(run_over(start, bytes)); }

  /// So many pieces of `bytes`, each `stride` bytes after the one before.
  void add(const void* start, Index bytes, Index pieces, Index stride) {
    const Index lines = divide_up(bytes, line_bytes);
    add({address_of(start), stride, lines, divide_up(pieces, ways) * lines});
  }

  /// Paces all that was added over so many multiply-adds.
  void spread_over(Index work) { rate_ = static_cast<float>(turns_) / static_cast<float>(work); }

  /// Writes up to `most` addresses, the share of so many multiply-adds, and returns their number.
  Index take(Index work, Address* lines, Index most) {
    if (next_ == count_) return 0;
    owed_ += rate_ * static_cast<float>(work);
    const Index taken = runs_[next_].take(std::min(static_cast<Index>(owed_), most / ways), lines);
    if (runs_[next_].turns == 0) ++next_;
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
