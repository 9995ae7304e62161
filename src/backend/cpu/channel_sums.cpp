#include "backend/cpu/channel_sums.h"

#include <cstring>

#include "base/parallel.h"

namespace residua::cpu {
namespace {

/// One part's scratch: the count of the rows in its moments in a cache line of its own, its sums,
/// and the pivot of its moments, which is the middle pixel of its first block.
struct PartSums {
  PartSums(const ChannelSums& all, Index part)
      : rows(reinterpret_cast<Index*>(all.scratch + part * bytes(all.channels))),
        sums{reinterpret_cast<double*>(rows + 8),
             reinterpret_cast<float*>(rows + 8 + 2 * all.channels)},
        pivot(sums.recent + 2 * all.channels) {}

  static Index bytes(Index channels) {
    return round_up(64 + channels * (2 * size_of(DType::f64) + 3 * size_of(DType::f32)), 256);
  }

  /// Turns the sums around the pivot into the sums around zero.
  void remove_pivot(Range some, Index channels) const {
    const auto count = static_cast<double>(*rows);
    for (Index c = some.begin; count > 0 && c < some.end; ++c) {
      sums.totals[channels + c] += pivot[c] * (2 * sums.totals[c] + count * pivot[c]);
      sums.totals[c] += count * pivot[c];
    }
  }

  Index* rows;
  PartialSums sums;
  float* pivot;
};

}  // namespace

Index ChannelSums::scratch_bytes(Index channels, Index parts) {
  return parts * PartSums::bytes(channels);
}

void ChannelSums::clear(Index part) const {
  std::memset(scratch + scratch_bytes(channels, part), 0, PartSums::bytes(channels));
}

PartialSums ChannelSums::of(Index part) const { return PartSums(*this, part).sums; }

void ChannelSums::add_moments(MomentsArgs args, Range pixels, Index part) const {
  const PartSums own(*this, part);
  if (*own.rows == 0) {
    const Index middle = (pixels.begin + pixels.size() / 2) * (channels + args.x_gap);
    convert(args.type, static_cast<const std::byte*>(args.x) + middle * size_of(args.type),
            DType::f32, own.pivot, {0, channels});
  }
  *own.rows += pixels.size();
  args.pivot = own.pivot;
  channel_moments(args, pixels, own.sums);
}

const double* ChannelSums::total(Index parts) const {
  double* totals = of(0).totals;
  // A thread takes whole cache lines, and enough of them to pay for a parallel loop.
  constexpr Index line = 8;
  const Index lines = divide_up(channels, line);
  const auto shares = std::min<Index>({divide_up(parts * lines, 256), lines, thread_count()});
  parallel_parts(shares, [&](Index share) {
    const Range own_lines = share_of(lines, share, shares);
    const Range some{own_lines.begin * line, std::min(own_lines.end * line, channels)};
    for (Index part = 0; part < parts; ++part) {
      const PartSums own(*this, part);
      own.remove_pivot(some, channels);
      for (Index c = some.begin; part > 0 && c < some.end; ++c) {
        totals[c] += own.sums.totals[c];
        totals[channels + c] += own.sums.totals[channels + c];
      }
    }
  });
  return totals;
}

}  // namespace residua::cpu
