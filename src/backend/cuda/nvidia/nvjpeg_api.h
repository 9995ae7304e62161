#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

// The part of nvJPEG's C interface that we use. It is declared here because the library is
// optional, and not every toolkit has its header.
namespace residua::cuda::nvjpeg {

using Status = int;
/// Of a library instance, a decoder's state, or a parsed header.
using Handle = void*;

inline constexpr Status success = 0;
inline constexpr Status allocator_failure = 5;
/// Without it, colour is upsampled by repeating pixels, and the result is far from libjpeg's.
inline constexpr unsigned interpolate_chroma = 1U << 5U;
inline constexpr int gpu_hybrid_backend = 2;
inline constexpr int hardware_backend = 3;
inline constexpr int interleaved_rgb = 5;

struct Planes {
  std::array<unsigned char*, 4> channel;
  std::array<std::size_t, 4> pitch;
};

struct Api {
  Status (*create)(int backend, void* device_allocator, void* pinned_allocator, unsigned flags,
                   Handle* library);
  Status (*destroy)(Handle library);
  Status (*create_state)(Handle library, Handle* state);
  Status (*destroy_state)(Handle state);
  Status (*create_header)(Handle library, Handle* header);
  Status (*destroy_header)(Handle header);
  Status (*parse_header)(Handle library, const unsigned char* bytes, std::size_t length,
                         Handle header);
  /// Sets `refusal` to 0 if the image is supported.
  Status (*batch_supports)(Handle library, Handle header, int* refusal);
  Status (*begin_batch)(Handle library, Handle state, int images, int threads, int output_format);
  Status (*decode_batch)(Handle library, Handle state, const unsigned char* const* bytes,
                         const std::size_t* lengths, Planes* outputs, cudaStream_t stream);
};

}  // namespace residua::cuda::nvjpeg
