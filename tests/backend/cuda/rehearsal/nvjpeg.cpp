// nvJPEG's batched interface over libjpeg. It reads a file only when its stream gets there, and a
// file with the comment "bad for nvJPEG" fails its whole batch.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "data/image/decode.h"
#include "rehearsal/memory.h"
#include "rehearsal/streams.h"

using namespace rehearsal;

namespace {

// The numbers are those of nvjpeg.h, which not every toolkit has.
enum NvjpegStatus {
  nvjpeg_success = 0,
  invalid_parameter = 2,
  bad_jpeg = 3,
  not_supported = 4,
  execution_failed = 6,
  arch_mismatch = 7
};
constexpr int hardware_backend = 3;
constexpr int output_rgbi = 5;
constexpr unsigned upsampling_with_interpolation = 32;

struct NvjpegLibrary {
  bool hardware, interpolates;
};

struct NvjpegState {
  /// Zero until it is initialised, and again after a failure.
  int batch_size = 0;
  /// Held by a batch that has yet to run.
  std::shared_ptr<int> use = std::make_shared<int>();
};

struct NvjpegImage {
  std::array<unsigned char*, 4> channel;
  std::array<std::size_t, 4> pitch;
};

using File = std::span<const std::uint8_t>;

bool holds(File file, std::string_view text) {
  return std::string_view(reinterpret_cast<const char*>(file.data()), file.size()).find(text) !=
         std::string_view::npos;
}

bool is_progressive(File file) { return holds(file, "\xff\xc2"); }

void decode_into(const NvjpegImage& target, File file, bool interpolates) {
  residua::Image image = with_channels(residua::decode_image(file, {.exif = false}), 3);
  // Without the flag, nvJPEG's pixels are about this far from libjpeg's.
  for (std::uint8_t& value : image.pixels) value &= interpolates ? 0xffU : 0xf0U;
  const auto pitch = static_cast<Index>(target.pitch[0]);
  demand(
      pitch >= 3 * image.width && lies_in(Space::device, target.channel[0], pitch * image.height),
      "nvJPEG's output has room for the whole image");
  for (Index row = 0; row < image.height; ++row)
    std::memcpy(target.channel[0] + row * pitch, &image.pixels[row * 3 * image.width],
                3 * image.width);
}

template <class Object>
int destroy(Object* object) {
  delete object;
  return nvjpeg_success;
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming)
extern "C" {

int nvjpegCreateEx(int backend, void* /*device_allocator*/, void* /*pinned_allocator*/,
                   unsigned flags, void** library) {
  if (backend == hardware_backend && chip().capability < 80) return arch_mismatch;
  *library =
      new NvjpegLibrary{backend == hardware_backend, (flags & upsampling_with_interpolation) != 0};
  return nvjpeg_success;
}

int nvjpegJpegStateCreate(void* /*library*/, void** state) {
  *state = new NvjpegState;
  return nvjpeg_success;
}

int nvjpegJpegStreamCreate(void* /*library*/, void** header) {
  *header = new File;
  return nvjpeg_success;
}

int nvjpegDestroy(void* library) { return destroy(static_cast<NvjpegLibrary*>(library)); }
int nvjpegJpegStateDestroy(void* state) { return destroy(static_cast<NvjpegState*>(state)); }
int nvjpegJpegStreamDestroy(void* header) { return destroy(static_cast<File*>(header)); }

int nvjpegJpegStreamParseHeader(void* /*library*/, const unsigned char* bytes, std::size_t length,
                                void* header) {
  *static_cast<File*>(header) = {bytes, length};
  return length > 2 && bytes[0] == 0xff && bytes[1] == 0xd8 ? nvjpeg_success : bad_jpeg;
}

int nvjpegDecodeBatchedSupported(void* library, void* header, int* refusal) {
  *refusal =
      static_cast<NvjpegLibrary*>(library)->hardware && is_progressive(*static_cast<File*>(header))
          ? 2
          : 0;
  return nvjpeg_success;
}

int nvjpegDecodeBatchedInitialize(void* /*library*/, void* raw_state, int images, int threads,
                                  int format) {
  auto& state = *static_cast<NvjpegState*>(raw_state);
  demand(state.use.use_count() == 1, "nvJPEG's state is reused only after its last batch has run");
  state.batch_size = images;
  return images > 0 && threads > 0 && format == output_rgbi ? nvjpeg_success : invalid_parameter;
}

int nvjpegDecodeBatched(void* raw_library, void* raw_state, const unsigned char* const* bytes,
                        const std::size_t* lengths, void* outputs, cudaStream_t stream) {
  const auto lock = enter();
  const NvjpegLibrary library = *static_cast<NvjpegLibrary*>(raw_library);
  auto& state = *static_cast<NvjpegState*>(raw_state);
  demand(state.batch_size > 0, "nvJPEG's state is initialised, and again after a failure");
  std::vector<std::pair<NvjpegImage, File>> images;
  for (int i = 0; i < state.batch_size; ++i) {
    const File file =
        images.emplace_back(static_cast<NvjpegImage*>(outputs)[i], File(bytes[i], lengths[i]))
            .second;
    const bool bad = holds(file, "bad for nvJPEG");
    if (!bad && !(library.hardware && is_progressive(file))) continue;
    state.batch_size = 0;
    return bad ? bad_jpeg : not_supported;
  }
  if (control("SLOW_DECODER")) finish_all_streams();
  trace(fmt::format("{} {}", library.hardware ? "hardware decoder" : "hybrid decoder",
                    images.size()));
  const auto run = [=, use = state.use] {
    for (const auto& [target, file] : images) decode_into(target, file, library.interpolates);
  };
  return enqueue_kernel(stream, /*milliseconds=*/1000, run) == cudaSuccess ? nvjpeg_success
                                                                           : execution_failed;
}

}  // extern "C"
// NOLINTEND(*-identifier-naming)
