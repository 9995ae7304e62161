// Crops and resizes decoded images of any size into a batch. The filters, the order of the sums and
// the rounding are those of the host's resampler, so a decoded image gives the same pixels.
#include "backend/cuda/gpu_decoder.h"
#include "backend/cuda/kernels/platform.cuh"

namespace residua::cuda {
namespace {

/// This many tasks fit among a kernel's arguments, which saves uploading them.
constexpr std::size_t tasks_per_launch = 32;

struct Tasks {
  CropTask at[tasks_per_launch];  // NOLINT(*-c-arrays)
};

static_assert(sizeof(Tasks) + sizeof(Shape) <= 4096);

// The sums are taken in the host's order. In any other, a value halfway between two levels, which
// is common, might be rounded the other way.
struct Colour {
  float red = 0, green = 0, blue = 0;

  __device__ void add(float weight, const Colour& other) {
    red = fmaf(weight, other.red, red);
    green = fmaf(weight, other.green, green);
    blue = fmaf(weight, other.blue, blue);
  }

  /// Clamps each value to a byte's range, adds `offset` and rounds down.
  [[nodiscard]] __device__ Colour levels(float offset) const {
    const auto level = [=](float value) { return floorf(fminf(fmaxf(value, 0), 255) + offset); };
    return {level(red), level(green), level(blue)};
  }
};

__device__ float total_weight(const Taps& taps) {
  float total = 0;
  for (Index tap = 0; tap < taps.count; ++tap) total += taps.weight(tap);
  return total;
}

__device__ Colour filter_across(const std::uint8_t* row, const Taps& across, float total) {
  Colour sum;
  for (Index tap = 0; tap < across.count; ++tap) {
    const std::uint8_t* pixel = row + 3 * (across.begin + tap);
    sum.add(across.weight(tap) / total, {widen(pixel[0]), widen(pixel[1]), widen(pixel[2])});
  }
  return sum.levels(0.5F);
}

/// Each row of the grid handles one image, and each thread one output pixel at a time.
RESIDUA_KERNEL crop_images(Tasks tasks, Shape shape) {
  const CropTask task = tasks.at[blockIdx.y];
  for_each_item(shape.h * shape.w, [&](Index i) {
    const Crop& crop = task.crop;
    const Taps down(crop.vertical, crop.interpolation, task.height, shape.h, i / shape.w);
    const Taps across(crop.horizontal, crop.interpolation, task.width, shape.w, i % shape.w);
    const float total_down = total_weight(down);
    const float total_across = total_weight(across);
    Colour sum{0.5F, 0.5F, 0.5F};
    for (Index tap = 0; tap < down.count; ++tap) {
      const std::uint8_t* row = task.rgb + 3 * task.width * (down.begin + tap);
      sum.add(down.weight(tap) / total_down, filter_across(row, across, total_across));
    }
    const Colour mean = sum.levels(0);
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
    const std::size_t count = std::min(tasks.size(), tasks_per_launch);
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
