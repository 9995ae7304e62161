// From decoded images of any size to a batch, with the host's filters.
#include "backend/cuda/gpu_decoder.h"
#include "backend/cuda/kernels/platform.cuh"

namespace residua::cuda {
namespace {

/// As many as fit among a kernel's arguments, which saves uploading them.
constexpr std::size_t tasks_a_launch = 32;

struct Tasks {
  CropTask at[tasks_a_launch];  // NOLINT(*-c-arrays)
};

static_assert(sizeof(Tasks) + sizeof(Shape) <= 4096);

struct Colour {
  float red = 0, green = 0, blue = 0;

  __device__ void add(float weight, const Colour& other) {
    red += weight * other.red;
    green += weight * other.green;
    blue += weight * other.blue;
  }

  /// The mean, as the nearest of a byte's levels.
  [[nodiscard]] __device__ Colour over(float total) const {
    const auto level = [=](float sum) {
      return total > 0 ? floorf(fminf(fmaxf(sum / total, 0), 255) + 0.5F) : 0;
    };
    return {level(red), level(green), level(blue)};
  }
};

__device__ Colour filter_across(const std::uint8_t* row, const Taps& across) {
  Colour sum;
  float total = 0;
  for (Index tap = 0; tap < across.count; ++tap) {
    const std::uint8_t* pixel = row + 3 * (across.begin + tap);
    const float weight = across.weight(tap);
    sum.add(weight, {widen(pixel[0]), widen(pixel[1]), widen(pixel[2])});
    total += weight;
  }
  return sum.over(total);
}

/// A row of blocks an image, and a thread a pixel.
RESIDUA_KERNEL crop_images(Tasks tasks, Shape shape) {
  const CropTask task = tasks.at[blockIdx.y];
  for_each_item(shape.h * shape.w, [&](Index i) {
    const Crop& crop = task.crop;
    const Taps down(crop.vertical, crop.interpolation, task.height, shape.h, i / shape.w);
    const Taps across(crop.horizontal, crop.interpolation, task.width, shape.w, i % shape.w);
    Colour sum;
    float total = 0;
    for (Index tap = 0; tap < down.count; ++tap) {
      const float weight = down.weight(tap);
      sum.add(weight, filter_across(task.rgb + 3 * task.width * (down.begin + tap), across));
      total += weight;
    }
    const Colour mean = sum.over(total);
    std::uint8_t* pixel = task.slot + i * shape.c;
    if (shape.c == 1) {
      *pixel =
          narrow<std::uint8_t>(0.299F * mean.red + 0.587F * mean.green + 0.114F * mean.blue + 0.5F);
      return;
    }
    pixel[0] = narrow<std::uint8_t>(mean.red);
    pixel[1] = narrow<std::uint8_t>(mean.green);
    pixel[2] = narrow<std::uint8_t>(mean.blue);
  });
}

}  // namespace

Kernel crop_kernel(Stream stream, Shape batch, std::span<const CropTask> tasks) {
  std::vector<Kernel> launches;
  while (!tasks.empty()) {
    const std::size_t count = std::min(tasks.size(), tasks_a_launch);
    Tasks some{};
    std::copy_n(tasks.begin(), count, static_cast<CropTask*>(some.at));
    launches.push_back(bound(stream, crop_images,
                             {grid_for(batch.h * batch.w).x, static_cast<unsigned>(count)}, some,
                             batch));
    tasks = tasks.subspan(count);
  }
  return in_sequence(std::move(launches));
}

}  // namespace residua::cuda
