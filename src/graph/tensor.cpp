#include "graph/tensor.h"

#include <fmt/format.h>

#include "graph/host_tensor.h"

namespace residua {

std::string describe_image_shape(Shape shape) {
  return fmt::format("{}x{}x{}", shape.h, shape.w, shape.c);
}

std::vector<float> transposed(std::vector<float> values, Index rows, Index columns) {
  if (rows == 1 || columns == 1) return values;
  std::vector<float> result(values.size());
  for (Index start = 0; start < std::ssize(values); start += rows * columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        result[start + column * rows + row] = values[start + row * columns + column];
      }
    }
  }
  return result;
}

}  // namespace residua
