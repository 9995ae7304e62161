// Kernels over activations work on octets: eight neighbouring channels, which are 16 bytes of a
// 16-bit type and one byte of a mask. A thread keeps to one octet of every pixel that it visits,
// so that its coefficients stay in registers, and a warp reads contiguous memory.
#pragma once

#include "backend/cuda/kernels/platform.cuh"

namespace residua::cuda {

inline constexpr int octet = 8;

template <class T>
struct alignas(sizeof(T) == 1 ? 8 : 16) Octet {
  T at[octet];  // NOLINT(*-c-arrays): std::array is not for device code.

  __device__ __forceinline__ float operator[](int lane) const { return widen(at[lane]); }
};

/// Describes how a grid covers `rows` pixels with `channels` channels each.
struct Tiling {
  int rows;
  int channels;
  int octets;
  /// A block covers this many octets side by side; its other dimension runs over pixels.
  int across = 1;
  int blocks_down;

  Tiling(Index pixels, Index channel_count, Index min_rows_per_thread)
      : rows(checked_pixels(pixels)),
        channels(static_cast<int>(channel_count)),
        octets(static_cast<int>(divide_up(channel_count, octet))) {
    while (across < octets && across < warp_threads) across *= 2;
    blocks_down =
        static_cast<int>(std::min(divide_up(pixels, block_threads / across * min_rows_per_thread),
                                  divide_up(max_blocks, divide_up(octets, across))));
  }

  [[nodiscard]] dim3 grid() const {
    return {static_cast<unsigned>(divide_up(octets, across)), static_cast<unsigned>(blocks_down)};
  }
};

/// Returns the tiling of a kernel that computes each pixel by itself.
inline Tiling pointwise_tiling(Shape shape) { return {shape.rows(), shape.c, 2}; }

/// One thread's part of a Tiling. `whole` says that the channels are a multiple of eight, so that
/// every octet is complete and aligned.
template <bool whole>
class Lane {
 public:
  __device__ explicit Lane(const Tiling& tiling)
      : tiling_(tiling),
        octet_(static_cast<int>(blockIdx.x * tiling.across + threadIdx.x % tiling.across)) {}

  [[nodiscard]] __device__ bool idle() const { return octet_ >= tiling_.octets; }

  [[nodiscard]] __device__ int first_channel() const { return octet_ * octet; }

  template <class Body>
  __device__ __forceinline__ void for_each_row(const Body& body) const {
    for (int row = first_row(); row < tiling_.rows; row += row_step()) body(row);
  }

  /// Calls `use(row, fetch(row))`, fetching `ahead` rows before it uses any. One load in flight per
  /// thread is too few to fill the memory bus, and the compiler cannot move a load past a store.
  template <int ahead, class Fetch, class Use>
  __device__ __forceinline__ void for_each_row_fetched(const Fetch& fetch, const Use& use) const {
    int row = first_row();
    for (; row + Index{ahead - 1} * row_step() < tiling_.rows; row += ahead * row_step()) {
      decltype(fetch(row)) fetched[ahead];  // NOLINT(*-c-arrays)
      for (int i = 0; i < ahead; ++i) fetched[i] = fetch(row + i * row_step());
      for (int i = 0; i < ahead; ++i) use(row + i * row_step(), fetched[i]);
    }
    for (; row < tiling_.rows; row += row_step()) use(row, fetch(row));
  }

  template <class T>
  __device__ __forceinline__ Octet<T> load(const T* data, int row) const {
    const T* start = data + offset(row);
    if constexpr (whole) return *reinterpret_cast<const Octet<T>*>(start);
    Octet<T> values{};
    for (int lane = 0; lane < octet; ++lane) {
      if (has(lane)) values.at[lane] = start[lane];
    }
    return values;
  }

  /// Returns zeros for an absent operand.
  template <class T>
  __device__ __forceinline__ Octet<T> load_optional(const T* data, int row) const {
    return data == nullptr ? Octet<T>{} : load(data, row);
  }

  /// Loads a value for each channel, or returns `absent` for each if there is no such vector.
  __device__ __forceinline__ Octet<float> load_or(const float* vector, float absent) const {
    Octet<float> values = load_optional(vector, 0);
    for (int lane = 0; vector == nullptr && lane < octet; ++lane) values.at[lane] = absent;
    return values;
  }

  /// Stores `value_of(lane)` for each lane.
  template <class T, class Value>
  __device__ __forceinline__ void store(T* data, int row, const Value& value_of) const {
    Octet<T> values;
    RESIDUA_UNROLL
    for (int lane = 0; lane < octet; ++lane) values.at[lane] = narrow<T>(value_of(lane));
    T* start = data + offset(row);
    if constexpr (whole) {
      *reinterpret_cast<Octet<T>*>(start) = values;
    } else {
      for (int lane = 0; lane < octet; ++lane) {
        if (has(lane)) start[lane] = values.at[lane];
      }
    }
  }

  [[nodiscard]] __device__ Index mask_offset(int row) const {
    return Index{row} * tiling_.octets + octet_;
  }

 private:
  [[nodiscard]] __device__ int rows_per_block() const { return block_threads / tiling_.across; }
  [[nodiscard]] __device__ int row_step() const { return tiling_.blocks_down * rows_per_block(); }
  [[nodiscard]] __device__ int first_row() const {
    return static_cast<int>(blockIdx.y * rows_per_block() + threadIdx.x / tiling_.across);
  }
  [[nodiscard]] __device__ Index offset(int row) const {
    return Index{row} * tiling_.channels + Index{octet_} * octet;
  }
  [[nodiscard]] __device__ bool has(int lane) const {
    return octet_ * octet + lane < tiling_.channels;
  }

  Tiling tiling_;
  int octet_;
};

/// Calls `body` with a std::bool_constant that tells whether a kernel must evaluate the function's
/// formula. The kernels for ReLU are then free of the registers that the other formulas take.
template <class Body>
Kernel with_function(Nonlinearity function, const Body& body) {
  return slope_needs_input(function) ? body(std::true_type()) : body(std::false_type());
}

/// Calls `body(element, whole)` with the tensor's element type and a std::bool_constant.
template <class Body>
Kernel with_layout(const Tensor& tensor, const Body& body) {
  return with_element(tensor.type, [&](auto element) {
    return tensor.shape.c % octet == 0 ? body(element, std::true_type())
                                       : body(element, std::false_type());
  });
}

}  // namespace residua::cuda
