// Per-channel sums over all pixels. Each block writes partial sums in fp32, and a second kernel
// adds those in f64. There are no atomics, so the order of the additions is the same in every run.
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

/// Sums around the optional `pivot` pixel, so that a large mean does not swamp the variance.
template <class T, bool whole>
RESIDUA_KERNEL gather_moments(Tiling tiling, const T* x, const T* pivot, float* partials) {
  const Lane<whole> me(tiling);
  Sums sums;
  if (!me.idle()) {
    const Octet<T> center = me.load_optional(pivot, 0);
    const auto fetch = [&](int row) { return me.load(x, row); };
    me.template for_each_row_fetched<4>(fetch, [&](int /*row*/, const Octet<T>& values) {
      for (int lane = 0; lane < octet; ++lane) {
        sums.add(lane, values[lane] - center[lane], values[lane] - center[lane]);
      }
    });
  }
  write_partials(sums, tiling, partials);
}

template <class T, bool whole>
RESIDUA_KERNEL gate(Tiling tiling, const T* dy, const T* other_dy, const std::uint8_t* mask,
                    const T* x, const float* norm, T* gated, float* partials) {
  const Lane<whole> me(tiling);
  Sums sums;
  if (!me.idle()) {
    const Octet<float> mean = me.load_optional(norm, op::NormRow::mean);
    me.for_each_row([&](int row) {
      // Every load comes before any use, so that all of them are in flight at once.
      const Octet<T> one = me.load(dy, row);
      const Octet<T> other = me.load_optional(other_dy, row);
      const Octet<T> input = me.load_optional(x, row);
      const unsigned bits = mask == nullptr ? 0xffU : mask[me.mask_offset(row)];
      const auto g = [&](int lane) {
        return ((bits >> lane) & 1U) != 0 ? one[lane] + other[lane] : 0.0F;
      };
      if (gated != nullptr) me.store(gated, row, g);
      for (int lane = 0; lane < octet; ++lane) sums.add(lane, g(lane), input[lane] - mean[lane]);
    });
  }
  if (partials != nullptr) write_partials(sums, tiling, partials);
}

/// Each warp adds up one channel's partial sums. It writes `both` sums in f64, with the pivot added
/// back, or `only_first` in fp32.
template <class T>
RESIDUA_KERNEL finish_sums(Tiling tiling, const float* partials, const T* pivot, double* both,
                           float* only_first) {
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
  if (only_first != nullptr) {
    only_first[channel] = static_cast<float>(first);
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

/// Computes batch norm's `moments` or a bias's gradient `dbias`, whichever is given.
Launch sum_channels(Stream stream, const Tensor& input, TensorId x, TensorId moments,
                    TensorId dbias) {
  const Shape size = input.shape;
  const Tiling tiling(size.rows(), size.c, min_rows_per_thread);
  const auto bind = [=](const Addresses& at, std::byte* scratch) {
    return with_layout(input, [&](auto element, auto whole) {
      using T = decltype(element);
      auto* partials = reinterpret_cast<float*>(scratch);
      const T* pivot =
          moments ? at.as<T>(x) + (size.h / 2 * size.w + size.w / 2) * size.c : nullptr;
      return in_sequence({bound(stream, gather_moments<T, decltype(whole)::value>, tiling.grid(),
                                tiling, at.as<T>(x), pivot, partials),
                          bound(stream, finish_sums<T>, finishing_grid(tiling), tiling, partials,
                                pivot, at.as<double>(moments), at.as<float>(dbias))});
    });
  };
  return two_stage_launch(bind, partials_bytes(tiling));
}

}  // namespace

Launch KernelLowering::operator()(const op::ChannelMoments& op) const {
  return sum_channels(stream, graph[op.x], op.x, op.sums, {});
}

Launch KernelLowering::operator()(const op::BiasGradient& op) const {
  return sum_channels(stream, graph[op.dy], op.dy, {}, op.dbias);
}

Launch KernelLowering::operator()(const op::GateGradient& op) const {
  const Tensor dy = graph[op.dy];
  const Tiling tiling(dy.shape.rows(), dy.shape.c, min_rows_per_thread);
  const auto bind = [=, on = stream](const Addresses& at, std::byte* scratch) {
    return with_layout(dy, [&](auto element, auto whole) {
      using T = decltype(element);
      auto* partials = op.sums ? reinterpret_cast<float*>(scratch) : nullptr;
      Kernel pass = bound(on, gate<T, decltype(whole)::value>, tiling.grid(), tiling,
                          at.as<T>(op.dy), at.as<T>(op.other_dy), at.as<std::uint8_t>(op.mask),
                          at.as<T>(op.x), at.as<float>(op.norm), at.as<T>(op.gated), partials);
      if (!op.sums) return pass;
      return in_sequence({pass, bound(on, finish_sums<float>, finishing_grid(tiling), tiling,
                                      partials, nullptr, at.as<double>(op.sums), nullptr)});
    });
  };
  return op.sums ? two_stage_launch(bind, partials_bytes(tiling)) : own_launch(bind);
}

}  // namespace residua::cuda
