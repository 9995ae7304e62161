// Defines the kernels of adapters.h.
#include "backend/cuda/adapters.h"
#include "backend/cuda/kernels/octets.cuh"

namespace residua::cuda {
namespace {

using op::NormRow;

template <class From, class To>
RESIDUA_KERNEL convert(Index count, const From* from, To* to) {
  for_each_item(count / octet, [&](Index i) {
    const Octet<From> values = reinterpret_cast<const Octet<From>*>(from)[i];
    Octet<To> results;
    for (int lane = 0; lane < octet; ++lane) results.at[lane] = narrow<To>(values[lane]);
    reinterpret_cast<Octet<To>*>(to)[i] = results;
  });
  for_each_item(count % octet,
                [&](Index i) { to[count - 1 - i] = narrow<To>(widen(from[count - 1 - i])); });
}

__global__ void split_for_prologue(Index channels, const float* norm, __half* scale,
                                   __half* shift) {
  for_each_item(channels, [&](Index c) {
    scale[c] = narrow<__half>(norm[NormRow::scale * channels + c]);
    shift[c] = narrow<__half>(norm[NormRow::shift * channels + c]);
  });
}

__global__ void recover_affine(Index channels, const float* norm, float* gamma, float* beta) {
  for_each_item(channels, [&](Index c) {
    const float scale = norm[NormRow::scale * channels + c];
    gamma[c] = scale / norm[NormRow::inverse_deviation * channels + c];
    beta[c] = norm[NormRow::shift * channels + c] + norm[NormRow::mean * channels + c] * scale;
  });
}

__global__ void join_sums(Index channels, const float* first, const float* second,
                          const float* divisor, double* sums) {
  for_each_item(channels, [&](Index c) {
    sums[c] = first[c];
    sums[channels + c] = double{second[c]} / (divisor == nullptr ? 1 : divisor[c]);
  });
}

__global__ void gather(Strided pieces, const std::byte* from, std::byte* to) {
  for_each_item(pieces.count * pieces.width,
                [&](Index i) { to[i] = from[i / pieces.width * pieces.pitch + i % pieces.width]; });
}

template <class T>
__global__ void fill(Index count, std::uint32_t seed, float low, float high, T* values) {
  for_each_item(count, [&](Index i) {
    std::uint32_t bits = static_cast<std::uint32_t>(i) + seed * 0x9e3779b9U;
    for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 15U)) * 0x85ebca6bU;
    values[i] = narrow<T>(low + (high - low) * static_cast<float>(bits >> 8U) * 0x1p-24F);
  });
}

template <class T>
T* as(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace

Kernel convert_kernel(Stream stream, Index count, DType from_type, std::byte* from, DType to_type,
                      std::byte* to) {
  const bool narrows = from_type == DType::f32;
  const dim3 grid = grid_for(count / octet);
  return with_element(narrows ? to_type : from_type, [&](auto element) {
    using T = decltype(element);
    return narrows ? bound(stream, convert<float, T>, grid, count, as<float>(from), as<T>(to))
                   : bound(stream, convert<T, float>, grid, count, as<T>(from), as<float>(to));
  });
}

Kernel prologue_kernel(Stream stream, Index channels, std::byte* norm, std::byte* scale,
                       std::byte* shift) {
  return bound(stream, split_for_prologue, grid_for(channels), channels, as<float>(norm),
               as<__half>(scale), as<__half>(shift));
}

Kernel affine_kernel(Stream stream, Index channels, std::byte* norm, std::byte* gamma,
                     std::byte* beta) {
  return bound(stream, recover_affine, grid_for(channels), channels, as<float>(norm),
               as<float>(gamma), as<float>(beta));
}

Kernel join_sums_kernel(Stream stream, Index channels, std::byte* first, std::byte* second,
                        std::byte* divisor, std::byte* sums) {
  return bound(stream, join_sums, grid_for(channels), channels, as<float>(first), as<float>(second),
               as<float>(divisor), as<double>(sums));
}

Kernel gather_kernel(Stream stream, Strided pieces, const std::byte* from, std::byte* to) {
  return bound(stream, gather, grid_for(pieces.count * pieces.width), pieces, from, to);
}

Kernel noise_kernel(Stream stream, const Tensor& tensor, std::uint32_t seed, float low, float high,
                    std::byte* values) {
  return with_element(tensor.type, [&](auto element) {
    using T = decltype(element);
    const Index count = tensor.shape.elements();
    return bound(stream, fill<T>, grid_for(count), count, seed, low, high, as<T>(values));
  });
}

}  // namespace residua::cuda
