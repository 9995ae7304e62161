#include "backend/cpu/rows.h"

namespace residua::cpu {
namespace {

const std::byte* from_row(const void* tensor, Index row, Index pitch) {
  return tensor == nullptr ? nullptr : static_cast<const std::byte*>(tensor) + row * pitch;
}

template <class Byte>
Byte* mask_from_row(Byte* mask, Index row, Index channels) {
  return mask == nullptr ? nullptr : mask + row * divide_up(channels, 8);
}

/// Queues some pixels of tensors that are shaped like `like`.
struct RowQueue {
  const RowTensor& like;
  Range pixels;
  ReadAhead& ahead;

  /// A tensor has a `gap` if it lies inside a concatenation.
  void add(const void* tensor, Index gap = 0) const {
    const Index pitch = (like.channels + gap) * size_of(like.type);
    if (gap == 0) {
      ahead.add(from_row(tensor, pixels.begin, pitch), pixels.size() * pitch);
    } else {
      ahead.add(from_row(tensor, pixels.begin, pitch), like.row_bytes(), pixels.size(), pitch);
    }
  }

  void add_mask(const std::uint8_t* mask) const {
    ahead.add(mask_from_row(mask, pixels.begin, like.channels),
              pixels.size() * divide_up(like.channels, 8));
  }
};

}  // namespace

void RowSource::compute(Range pixels, bool with_mask, void* to, Index stride) const {
  const Index channels = stored.channels;
  const auto first_row = [&](const void* tensor, Index gap = 0) {
    return from_row(tensor, pixels.begin, (channels + gap) * size_of(stored.type));
  };
  if (activation) {
    ActivateArgs args = *activation;
    args.x = first_row(args.x, args.x_gap);
    args.residual = first_row(args.residual);
    args.mask = with_mask ? mask_from_row(args.mask, pixels.begin, channels) : nullptr;
    args.y = to;
    args.y_gap = stride - channels;
    activate(args, {0, pixels.size()});
  } else if (gradient) {
    NormGradientArgs args = *gradient;
    args.dy = first_row(args.dy);
    args.x = first_row(args.x, args.x_gap);
    args.mask = mask_from_row(args.mask, pixels.begin, channels);
    args.dx = to;
    args.dx_gap = stride - channels;
    norm_data_gradient(args, {0, pixels.size()});
  }
}

void RowSource::write_into(Range pixels, float* buffer, Index stride, bool owns) const {
  const Index channels = stored.channels;
  const bool in_tensor = stored.start != nullptr && (owns || !is_computed());
  if (stored.type == DType::f32 && !in_tensor) {
    compute(pixels, owns, buffer, stride);
    return;
  }
  // The rows take the tensor's type first, so that they are rounded as they would be without
  // fusion. A few at a time stay in the L1 cache.
  std::array<std::uint16_t, most_row_channels> narrow;  // NOLINT(*-member-init)
  const Index step = most_row_channels / channels;
  for (Index first = pixels.begin; first < pixels.end; first += step, buffer += step * stride) {
    const Range some{first, std::min(first + step, pixels.end)};
    void* place = in_tensor ? static_cast<void*>(stored.row(first)) : narrow.data();
    compute(some, owns, place, channels);
    copy_rows({stored.type, place, channels, DType::f32, buffer, stride, channels}, some.size());
  }
}

float* RowSource::rows(Range wanted, Range own, float* buffer) const {
  const Index channels = stored.channels;
  // Rows that another call owns must not be written, so computed rows with a halo go to the buffer.
  float* in_place = stored.floats(wanted.begin);
  if (in_place != nullptr && (!is_computed() || wanted.size() == own.size())) {
    compute(wanted, true, in_place, channels);
    return in_place;
  }
  const auto write = [&](Range pixels, bool owns) {
    if (pixels.size() > 0)
      write_into(pixels, buffer + (pixels.begin - wanted.begin) * channels, channels, owns);
  };
  write({wanted.begin, own.begin}, false);
  write(own, true);
  write({own.end, wanted.end}, false);
  return buffer;
}

FloatRows RowSource::matrix(Range pixels, float* buffer, Index stride) const {
  if (stored.type == DType::f32) return unwidened(pixels, buffer, stride);
  write_into(pixels, buffer, stride);
  return {buffer, stride};
}

FloatRows RowSource::unwidened(Range pixels, float* buffer, Index stride) const {
  constexpr Index float_bytes = sizeof(float);
  if (stored.start != nullptr) {
    buffer = reinterpret_cast<float*>(stored.row(pixels.begin));
    stride = stored.row_bytes() / float_bytes;
  }
  compute(pixels, true, buffer, stride * float_bytes / size_of(stored.type));
  return {buffer, stride};
}

void RowSource::read_ahead(Range pixels, ReadAhead& ahead) const {
  const RowQueue queue{stored, pixels, ahead};
  if (activation) {
    queue.add(activation->x, activation->x_gap);
    queue.add_mask(activation->mask);
    queue.add(activation->residual);
  }
  if (gradient) {
    queue.add_mask(gradient->mask);
    queue.add(gradient->dy);
    queue.add(gradient->x, gradient->x_gap);
  }
  queue.add(stored.start);
}

void RowSink::begin(Index part) const {
  if (sums != nullptr) partial.clear(part);
}

float* RowSink::place_for(Index pixel, float* buffer) const {
  return result.type == DType::f32 ? result.floats(pixel) : buffer;
}

void RowSink::store(Range pixels, FloatRows block) const {
  if (block.values == result.floats(pixels.begin)) return;
  copy_rows({DType::f32, block.values, block.stride, result.type, result.row(pixels.begin),
             result.channels, result.channels, adds},
            pixels.size());
}

void RowSink::finish(Range pixels, Index part) const {
  if (pixels.size() <= 0) return;
  if (activation) activate(*activation, pixels);
  if (gate && gate->gated != nullptr && sums != nullptr && result.type != DType::f32) {
    // The launch promises the sums of the stored gradient, which in 16 bits has been rounded.
    gate_gradient(*gate, pixels, {});
    gate_gradient({.type = gate->type,
                   .channels = gate->channels,
                   .dy = gate->gated,
                   .x = gate->x,
                   .mean = gate->mean,
                   .x_gap = gate->x_gap},
                  pixels, partial.of(part));
  } else if (gate) {
    gate_gradient(*gate, pixels, sums == nullptr ? PartialSums{} : partial.of(part));
  } else if (sums != nullptr) {
    partial.add_moments({result.type, result.channels, result.start, nullptr}, pixels, part);
  }
}

void RowSink::end(Index parts) const {
  if (sums != nullptr) std::copy_n(partial.total(parts), 2 * result.channels, sums);
}

void RowSink::read_ahead(Range pixels, ReadAhead& ahead) const {
  const RowQueue queue{result, pixels, ahead};
  if (activation) queue.add(activation->residual);
  if (!gate) return;
  queue.add_mask(gate->mask);
  queue.add(gate->other_dy);
  queue.add(gate->x, gate->x_gap);
}

void RowSink::read_all_ahead(Range pixels, ReadAhead& ahead) const {
  RowQueue{result, pixels, ahead}.add(result.start);
  read_ahead(pixels, ahead);
}

}  // namespace residua::cpu
