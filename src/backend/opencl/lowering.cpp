#include "backend/opencl/lowering.h"

namespace residua::opencl {

Sweep::Sweep(const Window& window, Shape input) {
  const auto slide = [](const Axis& axis, Index size) {
    return Slide{counted(size), counted(axis.output_size(size)), counted(axis.kernel),
                 counted(axis.stride), counted(axis.pad_before)};
  };
  std::ignore = counted(input.rows());
  down = slide(window.vertical, input.h);
  across = slide(window.horizontal, input.w);
}

cl_float2 wide(double value) {
  const auto large = static_cast<float>(value);
  return {{large, static_cast<float>(value - large)}};
}

Index Lowering::images_at_once(Index images, Index floats_an_image) const {
  // A GPU needs large chunks to stay busy, and a CPU device does not.
  const bool processor = queue.hardware().kind == Hardware::Kind::processor;
  const Index most_floats = Index{1} << (processor ? 23 : 26);
  const Index turns = divide_up(images, std::max<Index>(most_floats / floats_an_image, 1));
  return divide_up(images, turns);
}

}  // namespace residua::opencl
