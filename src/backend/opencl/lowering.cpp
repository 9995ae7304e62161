#include "backend/opencl/lowering.h"

namespace residua::opencl {

SlidingWindow::SlidingWindow(const Window& window, Shape input) {
  const auto along = [](const Axis& axis, Index size) {
    return WindowAxis{checked_int(size), checked_int(axis.output_size(size)),
                      checked_int(axis.kernel), checked_int(axis.stride),
                      checked_int(axis.pad_before)};
  };
  std::ignore = checked_int(input.rows());
  down = along(window.vertical, input.h);
  across = along(window.horizontal, input.w);
}

cl_float2 wide(double value) {
  const auto large = static_cast<float>(value);
  return {{large, static_cast<float>(value - large)}};
}

Index Lowering::images_per_chunk(Index images, Index floats_per_image) const {
  // A GPU needs large chunks to stay busy, and a CPU device does not.
  const bool processor = queue.hardware().kind == Hardware::Kind::processor;
  const Index max_floats = Index{1} << (processor ? 23 : 26);
  const Index chunks = divide_up(images, std::max<Index>(max_floats / floats_per_image, 1));
  return divide_up(images, chunks);
}

}  // namespace residua::opencl
