#include "graph/tensor.h"

#include <fmt/format.h>

namespace residua {

std::string describe_image_shape(Shape shape) {
  return fmt::format("{}x{}x{}", shape.h, shape.w, shape.c);
}

}  // namespace residua
