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

/// Queues an input that may lie inside a concatenation.
void queue_input(ReadAhead& ahead, const void* x, Index gap, Range pixels, Index channels) {
  if (gap == 0) {
    queue_rows(ahead, {x}, nullptr, pixels, channels);
  } else {
    ahead.add(from_row(x, pixels.begin, channels + gap), channels * float_bytes, pixels.size(),
              (channels + gap) * float_bytes);
  }
}

}  // namespace

void RowSource::compute(Range pixels, bool with_mask, float* to, Index gap) const {
  const Index first = pixels.begin;
  if (activation) {
    ActivateArgs args = *activation;
    args.x = from_row(args.x, first, channels + args.x_gap);
    args.residual = from_row(args.residual, first, channels);
    args.mask = with_mask ? mask_from_row(args.mask, first, channels) : nullptr;
    args.y = to;
    args.y_gap = gap;
    activate(args, {0, pixels.size()});
  } else if (gradient) {
    NormGradientArgs args = *gradient;
    args.dy = from_row(args.dy, first, channels);
    args.x = from_row(args.x, first, channels + args.x_gap);
    args.mask = mask_from_row(args.mask, first, channels);
    args.dx = to;
    args.dx_gap = gap;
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
  if (activation) {
    queue_input(ahead, activation->x, activation->x_gap, pixels, channels);
    queue_rows(ahead, {activation->residual}, activation->mask, pixels, channels);
  }
  if (gradient) {
    queue_rows(ahead, {gradient->dy}, gradient->mask, pixels, channels);
    queue_input(ahead, gradient->x, gradient->x_gap, pixels, channels);
  }
  queue_rows(ahead, {stored}, nullptr, pixels, channels);
}

void RowSink::begin(Index parts) const {
  if (sums != nullptr) partial.clear({0, parts});
}

void RowSink::finish(Range pixels, Index part) const {
  if (activation) activate(*activation, pixels);
  if (gate) {
    gate_gradient(*gate, pixels, sums == nullptr ? PartialSums{} : partial.of(part));
  } else if (sums != nullptr) {
    partial.add_moments({DType::f32, channels, values, nullptr}, pixels, part);
  }
}

void RowSink::end(Index parts) const {
  if (sums != nullptr) std::copy_n(partial.total(parts), 2 * channels, sums);
}

void RowSink::read_ahead(Range pixels, ReadAhead& ahead) const {
  if (activation) queue_rows(ahead, {activation->residual}, nullptr, pixels, channels);
  if (!gate) return;
  queue_rows(ahead, {gate->other_dy}, gate->mask, pixels, channels);
  queue_input(ahead, gate->x, gate->x_gap, pixels, channels);
}

}  // namespace residua::cpu
