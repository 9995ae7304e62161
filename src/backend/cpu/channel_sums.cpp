#include "backend/cpu/channel_sums.h"

#include <cstring>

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
  void remove_pivot(Index channels) const {
    const auto count = static_cast<double>(*rows);
    for (Index c = 0; count > 0 && c < channels; ++c) {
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

void ChannelSums::clear(Range parts) const {
  std::memset(scratch + scratch_bytes(channels, parts.begin), 0,
              scratch_bytes(channels, parts.size()));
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
  for (Index part = 0; part < parts; ++part) {
    const PartSums own(*this, part);
    own.remove_pivot(channels);
    for (Index i = 0; part > 0 && i < 2 * channels; ++i) totals[i] += own.sums.totals[i];
  }
  return totals;
}

}  // namespace residua::cpu
