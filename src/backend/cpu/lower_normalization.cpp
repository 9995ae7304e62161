#include <algorithm>

#include "backend/cpu/lowering.h"
#include "backend/norm_arithmetic.h"
#include "graph/elements.h"

namespace residua::cpu {
namespace {

template <class Arithmetic, class Operation>
Launch per_channel(const Operation& op, Index channels) {
  return own_launch([=](const Addresses& at, std::byte*) -> Kernel {
    return [arithmetic = Arithmetic(op, at, channels)] {
      for (Index c = 0; c < arithmetic.channels; ++c) arithmetic(c);
    };
  });
}

/// Computes two sums per channel over all pixels. Each thread has its own, and they are added in a
/// fixed order, so the result is the same from run to run.
class ChannelReduction {
 public:
  explicit ChannelReduction(Shape shape)
      : shape_(shape),
        parts_(std::min<Index>(thread_count(), shape.rows())),
        row_bytes_(round_up(2 * shape.c * Index{sizeof(double)}, 128)) {}

  [[nodiscard]] Index scratch_bytes() const { return 2 * parts_ * row_bytes_; }

  template <class Args>
  void run(void (*kernel)(const Args&, Range, PartialSums), const Args& args, std::byte* scratch,
           double* sums) const {
    const auto partial = [&](Index part) {
      return PartialSums{reinterpret_cast<double*>(scratch + 2 * part * row_bytes_),
                         reinterpret_cast<float*>(scratch + (2 * part + 1) * row_bytes_)};
    };
    parallel_parts(parts_, [&](Index part) {
      std::fill_n(partial(part).totals, 2 * shape_.c, 0.0);
      kernel(args, share_of(shape_.rows(), part, parts_), partial(part));
    });
    if (sums == nullptr) return;
    std::fill_n(sums, 2 * shape_.c, 0.0);
    for (Index part = 0; part < parts_; ++part) {
      for (Index i = 0; i < 2 * shape_.c; ++i) sums[i] += partial(part).totals[i];
    }
  }

 private:
  Shape shape_;
  Index parts_;
  Index row_bytes_;
};

/// Normalizes by a look-up table, since each channel of a pixel has only 256 possible values.
template <class Element>
Kernel look_up_pixels(const op::NormalizePixels& op, const Tensor& y, const Addresses& at) {
  const Index channels = y.shape.c;
  std::vector<Element> table(channels * 256);
  for (Index i = 0; i < std::ssize(table); ++i) {
    store_element(y.type, table.data(), i,
                  static_cast<double>(i % 256) * op.scale[i / 256] + op.shift[i / 256]);
  }
  return [=, rows = y.shape.rows(), pixels = at.as<const std::uint8_t>(op.pixels),
          result = at.as<Element>(op.y)] {
    parallel_for(rows, [&](Range range) {
      for (Index i = range.begin * channels; i < range.end * channels; i += channels) {
        for (Index c = 0; c < channels; ++c) result[i + c] = table[c * 256 + pixels[i + c]];
      }
    });
  };
}

}  // namespace

ActivateArgs activate_args(const op::Activate& op, DType type, Index channels,
                           const Addresses& at) {
  return {type,
          channels,
          at[op.x],
          at.as<float>(op.norm),
          at[op.residual],
          at.as<float>(op.residual_norm),
          op.relu,
          at[op.y],
          at.as<std::uint8_t>(op.mask)};
}

GateArgs gate_args(const op::GateGradient& op, DType type, Index channels, const Addresses& at) {
  return {type,
          channels,
          at[op.dy],
          at[op.other_dy],
          at.as<std::uint8_t>(op.mask),
          at[op.x],
          at.as<float>(op.norm),
          at[op.gated]};
}

NormGradientArgs norm_gradient_args(const op::NormDataGradient& op, DType type, Index channels,
                                    const Addresses& at) {
  return {type,      channels,
          at[op.dy], at.as<std::uint8_t>(op.mask),
          at[op.x],  at.as<float>(op.dx_coeffs),
          at[op.dx]};
}

Launch Lowering::operator()(const op::NormalizePixels& op) const {
  return own_launch([op, y = graph[op.y]](const Addresses& at, std::byte*) {
    return y.type == DType::f32 ? look_up_pixels<float>(op, y, at)
                                : look_up_pixels<std::uint16_t>(op, y, at);
  });
}

Launch Lowering::operator()(const op::ChannelMoments& op) const {
  const Shape size = shape(op.x);
  const ChannelReduction reduction(size);
  const auto bind = [=, type = activations()](const Addresses& at, std::byte* scratch) -> Kernel {
    auto* pivot = reinterpret_cast<float*>(scratch + reduction.scratch_bytes());
    const MomentsArgs args{type, size.c, at[op.x], pivot};
    // The pivot is the middle pixel of the first image. One on the border would see the padding,
    // and be less typical.
    const std::byte* middle =
        at[op.x] + (size.h / 2 * size.w + size.w / 2) * size.c * size_of(type);
    return [=, sums = at.as<double>(op.sums)] {
      convert(type, middle, DType::f32, pivot, {0, size.c});
      reduction.run(channel_moments, args, scratch, sums);
      remove_pivot(sums, pivot, size.c, size.rows());
    };
  };
  return own_launch(bind, reduction.scratch_bytes() + size.c * Index{sizeof(float)});
}

Launch Lowering::operator()(const op::NormCoefficients& op) const {
  return per_channel<NormArithmetic>(op, shape(op.norm).c);
}

Launch Lowering::operator()(const op::Activate& op) const {
  return own_launch([op, x = graph[op.x]](const Addresses& at, std::byte*) {
    return in_parallel(activate, activate_args(op, x.type, x.shape.c, at), x.shape.rows());
  });
}

Launch Lowering::operator()(const op::GateGradient& op) const {
  const ChannelReduction reduction(shape(op.dy));
  const auto bind = [=, dy = graph[op.dy]](const Addresses& at, std::byte* scratch) -> Kernel {
    const GateArgs args = gate_args(op, dy.type, dy.shape.c, at);
    return
        [=, sums = at.as<double>(op.sums)] { reduction.run(gate_gradient, args, scratch, sums); };
  };
  return own_launch(bind, reduction.scratch_bytes());
}

Launch Lowering::operator()(const op::NormGradientCoefficients& op) const {
  return per_channel<NormGradientArithmetic>(op, shape(op.norm).c);
}

Launch Lowering::operator()(const op::NormDataGradient& op) const {
  return own_launch([op, x = graph[op.x]](const Addresses& at, std::byte*) {
    return in_parallel(norm_data_gradient, norm_gradient_args(op, x.type, x.shape.c, at),
                       x.shape.rows());
  });
}

}  // namespace residua::cpu
