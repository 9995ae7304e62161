// Per-channel sums over pixels. For the whole batch, each block writes partial sums in fp32, and a
// second kernel adds those in f64. There are no atomics, so the order of the additions is the same
// in every run.
#include "backend/affine.h"
#include "backend/cuda/kernels/octets.cuh"

namespace residua::cuda {
namespace {

constexpr Index min_rows_per_thread = 4;
constexpr int warps = block_threads / warp_threads;

struct Sums {
  Octet<float> first{};
  Octet<float> second{};

  __device__ __forceinline__ void add(int lane, float value, float factor) {
    first.at[lane] += value;
    second.at[lane] += value * factor;
  }
};

/// Adds up the block's threads into partials[sum][channel][block]. All threads must call it.
__device__ __forceinline__ void write_partials(const Sums& sums, const Tiling& tiling,
                                               float* partials) {
  // The odd row length spreads a column over the shared memory's banks.
  __shared__ float shared[block_threads][2 * octet + 1];  // NOLINT(*-c-arrays)
  for (int lane = 0; lane < octet; ++lane) {
    shared[threadIdx.x][lane] = sums.first.at[lane];
    shared[threadIdx.x][octet + lane] = sums.second.at[lane];
  }
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < tiling.across * 2 * octet; i += block_threads) {
    const int column = i / (2 * octet);
    const int slot = i % (2 * octet);
    const Index channel = (Index{blockIdx.x} * tiling.across + column) * octet + slot % octet;
    if (channel >= tiling.channels) continue;
    float total = 0;
    for (int thread = column; thread < block_threads; thread += tiling.across) {
      total += shared[thread][slot];
    }
    partials[(Index{slot / octet} * tiling.channels + channel) * tiling.blocks_down + blockIdx.y] =
        total;
  }
}

/// Sums around the `pivot` pixel, so that a large mean does not swamp the variance.
template <class T, bool whole>
RESIDUA_KERNEL gather_moments(Tiling tiling, const T* x, const T* pivot, float* partials) {
  const Lane<whole> me(tiling);
  Sums sums;
  if (!me.idle()) {
    const Octet<T> center = me.load(pivot, 0);
    const auto fetch = [&](int row) { return me.load(x, row); };
    me.template for_each_row_fetched<4>(fetch, [&](int /*row*/, const Octet<T>& values) {
      for (int lane = 0; lane < octet; ++lane) {
        sums.add(lane, values[lane] - center[lane], values[lane] - center[lane]);
      }
    });
  }
  write_partials(sums, tiling, partials);
}

/// What op::GateGradient takes the slope of, if that is not a mask.
struct SlopeOf {
  Nonlinearity function;
  Affine of_x;
};

template <class T, bool whole, bool by_formula>
RESIDUA_KERNEL gate(Tiling tiling, const T* dy, const T* other_dy, const std::uint8_t* mask,
                    const T* x, const float* means, SlopeOf slope, T* gated, float* partials) {
  const Lane<whole> me(tiling);
  Sums sums;
  if (!me.idle()) {
    const Octet<float> mean = me.load_optional(means, 0);
    const Octet<float> scale = me.load_or(by_formula ? slope.of_x.scale : nullptr, 1);
    const Octet<float> shift = me.load_optional(by_formula ? slope.of_x.shift : nullptr, 0);
    me.for_each_row([&](int row) {
      // Every load comes before any use, so that all of them are in flight at once.
      const Octet<T> one = me.load(dy, row);
      const Octet<T> other = me.load_optional(other_dy, row);
      const Octet<T> input = me.load_optional(x, row);
      const unsigned bits = mask == nullptr ? 0xffU : mask[me.mask_offset(row)];
      Octet<float> g;
      RESIDUA_UNROLL
      for (int lane = 0; lane < octet; ++lane) {
        g.at[lane] = ((bits >> lane) & 1U) != 0 ? one[lane] + other[lane] : 0.0F;
        // One rounding puts the input on the same side of a kink as the reference's.
        if constexpr (by_formula)
          g.at[lane] *= slope_at(slope.function, fmaf(input[lane], scale[lane], shift[lane]));
        sums.add(lane, g[lane], input[lane] - mean[lane]);
      }
      if (gated != nullptr) me.store(gated, row, [&](int lane) { return g[lane]; });
    });
  }
  if (partials != nullptr) write_partials(sums, tiling, partials);
}

/// Each warp adds up one channel's partial sums. It writes `both` sums in f64, with the pivot added
/// back, or else `one` of them in fp32.
template <class T>
RESIDUA_KERNEL finish_sums(Tiling tiling, const float* partials, const T* pivot, double* both,
                           float* one, bool one_is_second) {
  const Index channel = Index{blockIdx.x} * warps + threadIdx.x / warp_threads;
  if (channel >= tiling.channels) return;
  double first = 0;
  double second = 0;
  for (Index block = threadIdx.x % warp_threads; block < tiling.blocks_down;
       block += warp_threads) {
    first += partials[channel * tiling.blocks_down + block];
    second += partials[(tiling.channels + channel) * tiling.blocks_down + block];
  }
  first = warp_reduce(first, Sum());
  second = warp_reduce(second, Sum());
  if (threadIdx.x % warp_threads != 0) return;
  if (one != nullptr) {
    one[channel] = static_cast<float>(one_is_second ? second : first);
    return;
  }
  const double center = pivot == nullptr ? 0 : widen(pivot[channel]);
  both[channel] = first + tiling.rows * center;
  both[tiling.channels + channel] = second + center * (2 * first + tiling.rows * center);
}

Index partials_bytes(const Tiling& tiling) {
  return 2 * Index{tiling.channels} * tiling.blocks_down * Index{sizeof(float)};
}

dim3 finishing_grid(const Tiling& tiling) {
  return {static_cast<unsigned>(divide_up(tiling.channels, warps))};
}

/// A block takes some octets of one image at a time, and its threads share the pixels.
template <class T, bool whole>
RESIDUA_KERNEL sum_images(Tiling tiling, int area, float scale, const T* x, const T* factor, T* y) {
  __shared__ float shared[block_threads][octet + 1];  // NOLINT(*-c-arrays)
  const Lane<whole> me(tiling);
  const int thread = static_cast<int>(threadIdx.x);
  for (int image = static_cast<int>(blockIdx.y); image < tiling.rows / area;
       image += tiling.blocks_down) {
    Octet<float> sum{};
    for (int pixel = thread / tiling.across; pixel < area && !me.idle();
         pixel += block_threads / tiling.across) {
      const Octet<T> values = me.load(x, image * area + pixel);
      const Octet<T> factors = me.load_optional(factor, image * area + pixel);
      for (int lane = 0; lane < octet; ++lane)
        sum.at[lane] += values[lane] * (factor == nullptr ? 1 : factors[lane]);
    }
    __syncthreads();  // The previous image's sums may still be being read.
    for (int lane = 0; lane < octet; ++lane) shared[thread][lane] = sum[lane];
    __syncthreads();
    if (thread >= tiling.across || me.idle()) continue;
    me.store(y, image, [&](int lane) {
      float total = 0;
      for (int other = thread; other < block_threads; other += tiling.across)
        total += shared[other][lane];
      return scale * total;
    });
  }
}

/// Runs the gate's kernel. Its sums go to `op.sums`, or else one of them to `one_sum`: that of the
/// products with `op.x` if there is one, and otherwise the plain one.
Launch gate_launch(const KernelLowering& on, const op::GateGradient& op, TensorId one_sum) {
  const Tensor dy = on.graph[op.dy];
  const Tiling tiling(dy.shape.rows(), dy.shape.c, min_rows_per_thread);
  const bool has_sums = op.sums || one_sum;
  const auto bind = [=](const Addresses& at, std::byte* scratch) {
    auto* partials = has_sums ? reinterpret_cast<float*>(scratch) : nullptr;
    const SlopeOf slope{op.function, affine_of(on.graph, at, op.norm, op.scale, op.bias)};
    Kernel pass = with_layout(dy, [&](auto element, auto whole) {
      return with_function(op.function, [&](auto by_formula) {
        using T = decltype(element);
        return bound(on.stream, gate<T, decltype(whole)::value, decltype(by_formula)::value>,
                     tiling.grid(), tiling, at.as<T>(op.dy), at.as<T>(op.other_dy),
                     at.as<std::uint8_t>(op.mask), at.as<T>(op.x),
                     norm_row(on.graph, at, op.norm, op::NormRow::mean), slope, at.as<T>(op.gated),
                     partials);
      });
    });
    if (!has_sums) return pass;
    return in_sequence({pass, bound(on.stream, finish_sums<float>, finishing_grid(tiling), tiling,
                                    partials, nullptr, at.as<double>(op.sums),
                                    at.as<float>(one_sum), static_cast<bool>(op.x))});
  };
  return has_sums ? two_stage_launch(bind, partials_bytes(tiling)) : own_launch(bind);
}

}  // namespace

Launch KernelLowering::operator()(const op::ChannelMoments& op) const {
  const Tensor x = graph[op.x];
  const Tiling tiling(x.shape.rows(), x.shape.c, min_rows_per_thread);
  const auto bind = [=, on = stream](const Addresses& at, std::byte* scratch) {
    return with_layout(x, [&](auto element, auto whole) {
      using T = decltype(element);
      auto* partials = reinterpret_cast<float*>(scratch);
      const T* pivot = at.as<T>(op.x) + (x.shape.h / 2 * x.shape.w + x.shape.w / 2) * x.shape.c;
      return in_sequence({bound(on, gather_moments<T, decltype(whole)::value>, tiling.grid(),
                                tiling, at.as<T>(op.x), pivot, partials),
                          bound(on, finish_sums<T>, finishing_grid(tiling), tiling, partials, pivot,
                                at.as<double>(op.sums), nullptr, false)});
    });
  };
  return two_stage_launch(bind, partials_bytes(tiling));
}

Launch KernelLowering::operator()(const op::GateGradient& op) const {
  return gate_launch(*this, op, {});
}

Launch KernelLowering::operator()(const op::ChannelSum& op) const {
  return gate_launch(*this, {.dy = op.x, .x = op.factor}, op.y);
}

Launch KernelLowering::operator()(const op::ImageSum& op) const {
  const Tensor x = graph[op.x];
  Tiling tiling(x.shape.rows(), x.shape.c, 1);
  tiling.blocks_down = static_cast<int>(std::min(x.shape.n, max_blocks));
  return own_launch([=, on = stream](const Addresses& at, std::byte*) {
    return with_layout(x, [&](auto element, auto whole) {
      using T = decltype(element);
      return bound(on, sum_images<T, decltype(whole)::value>, tiling.grid(), tiling,
                   static_cast<int>(x.shape.area()), static_cast<float>(op.scale), at.as<T>(op.x),
                   at.as<T>(op.factor), at.as<T>(op.y));
    });
  });
}

}  // namespace residua::cuda
