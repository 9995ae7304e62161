#include "backend/cpu/rows.h"

#include <cstring>

namespace residua::cpu {
namespace {

constexpr Index float_bytes = sizeof(float);

const float* from_row(const void* tensor, Index row, Index channels) {
  return tensor == nullptr ? nullptr : static_cast<const float*>(tensor) + row * channels;
}

template <class Byte>
Byte* mask_from_row(Byte* mask, Index row, Index channels) {
  return mask == nullptr ? nullptr : mask + row * divide_up(channels, 8);
}

void queue_rows(ReadAhead& ahead, std::initializer_list<const void*> tensors,
                const std::uint8_t* mask, Range pixels, Index channels) {
  ahead.add(mask_from_row(mask, pixels.begin, channels), pixels.size() * divide_up(channels, 8));
  for (const void* tensor : tensors)
    ahead.add(from_row(tensor, pixels.begin, channels), pixels.size() * channels * float_bytes);
}

/// One part's scratch: the count of its rows in a cache line of its own, its sums, and the pivot of
/// its moments, which is the middle pixel of its first block.
struct PartSums {
  PartSums(std::byte* scratch, Index channels, Index part)
      : rows(reinterpret_cast<Index*>(scratch + part * bytes(channels))),
        sums{reinterpret_cast<double*>(rows + 8),
             reinterpret_cast<float*>(rows + 8 + 2 * channels)},
        pivot(sums.recent + 2 * channels) {}

  static Index bytes(Index channels) {
    return round_up(64 + channels * (2 * Index{sizeof(double)} + 3 * float_bytes), 256);
  }

  Index* rows;
  PartialSums sums;
  float* pivot;
};

}  // namespace

void RowSource::compute(Range pixels, bool with_mask, float* to, Index gap) const {
  const Index first = pixels.begin;
  if (activation) {
    ActivateArgs args = *activation;
    args.x = from_row(args.x, first, channels);
    args.residual = from_row(args.residual, first, channels);
    args.mask = with_mask ? mask_from_row(args.mask, first, channels) : nullptr;
    args.y = to;
    args.gap = gap;
    activate(args, {0, pixels.size()});
  } else if (gradient) {
    NormGradientArgs args = *gradient;
    args.dy = from_row(args.dy, first, channels);
    args.x = from_row(args.x, first, channels);
    args.mask = mask_from_row(args.mask, first, channels);
    args.dx = to;
    args.gap = gap;
    norm_data_gradient(args, {0, pixels.size()});
  }
}

float* RowSource::rows(Range wanted, Range own, float* buffer) const {
  // Rows that another call owns must not be written, so computed rows with a halo go to the buffer.
  const bool direct =
      stored != nullptr && ((!activation && !gradient) || wanted.size() == own.size());
  float* first = direct ? stored + wanted.begin * channels : buffer;
  float* first_own = first + (own.begin - wanted.begin) * channels;
  if (!direct) compute({wanted.begin, own.begin}, false, first);
  compute(own, true, first_own);
  if (direct) return first;
  compute({own.end, wanted.end}, false, first_own + own.size() * channels);
  if (stored != nullptr)
    std::memcpy(stored + own.begin * channels, first_own, own.size() * channels * float_bytes);
  return first;
}

Matrix RowSource::matrix(Range pixels, float* buffer, Index gap) const {
  if (stored != nullptr) return {rows(pixels, pixels, buffer), channels, false};
  compute(pixels, true, buffer, gap);
  return {buffer, channels + gap, false};
}

void RowSource::read_ahead(Range pixels, ReadAhead& ahead) const {
  if (activation)
    queue_rows(ahead, {activation->x, activation->residual}, activation->mask, pixels, channels);
  if (gradient) queue_rows(ahead, {gradient->dy, gradient->x}, gradient->mask, pixels, channels);
  queue_rows(ahead, {stored}, nullptr, pixels, channels);
}

Index RowSink::scratch_bytes(Index channels, Index parts) {
  return parts * PartSums::bytes(channels);
}

void RowSink::begin(Index parts) const {
  if (gate || sums != nullptr) std::memset(scratch, 0, scratch_bytes(channels, parts));
}

void RowSink::finish(Range pixels, Index part) const {
  if (activation) activate(*activation, pixels);
  if (!gate && sums == nullptr) return;
  const PartSums own(scratch, channels, part);
  if (gate) {
    gate_gradient(*gate, pixels, own.sums);
    return;
  }
  if (*own.rows == 0)
    std::copy_n(values + (pixels.begin + pixels.size() / 2) * channels, channels, own.pivot);
  *own.rows += pixels.size();
  channel_moments({DType::f32, channels, values, own.pivot}, pixels, own.sums);
}

void RowSink::end(Index parts) const {
  if (sums == nullptr) return;
  std::fill_n(sums, 2 * channels, 0.0);
  for (Index part = 0; part < parts; ++part) {
    const PartSums own(scratch, channels, part);
    if (!gate) remove_pivot(own.sums.totals, own.pivot, channels, *own.rows);
    for (Index i = 0; i < 2 * channels; ++i) sums[i] += own.sums.totals[i];
  }
}

void RowSink::read_ahead(Range pixels, ReadAhead& ahead) const {
  if (activation) queue_rows(ahead, {activation->residual}, nullptr, pixels, channels);
  if (gate) queue_rows(ahead, {gate->x, gate->other_dy}, gate->mask, pixels, channels);
}

}  // namespace residua::cpu
