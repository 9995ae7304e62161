#include "graph/layers/recording.h"

namespace residua {
namespace {

Axis padded_axis(Index size, Index kernel, Index stride, std::optional<int> padding) {
  if (padding != same_padding) {
    const Index each = padding ? *padding : kernel / 2;
    return {kernel, stride, each, each};
  }
  const Index both = std::max<Index>((divide_up(size, stride) - 1) * stride + kernel - size, 0);
  return {kernel, stride, both / 2, both - both / 2};
}

}  // namespace

Shape shape_of(Value value) { return value.network().nodes().at(value.node()).shape; }

int Value::height() const { return static_cast<int>(shape_of(*this).h); }
int Value::width() const { return static_cast<int>(shape_of(*this).w); }
int Value::channels() const { return static_cast<int>(shape_of(*this).c); }

Value record(Value x, const Layer& layer, Shape shape) {
  return x.network().add_node({layer, {x.node()}, shape});
}

int record_vector(Value x, const std::string& name, Variable::Kind kind, double initial) {
  return x.network().add_variable(
      {name, kind, vector_shape(x.channels()), Variable::Draw::constant, initial});
}

Window checked_window(Value x, const std::string& name, KernelSize kernel, int stride,
                      std::optional<int> padding) {
  const int shorter = std::min(kernel.height, kernel.width);
  const int given = padding.value_or(shorter / 2);
  if (shorter < 1 || stride < 1 || (given < 0 && given != same_padding) || given >= shorter) {
    fail_usage(
        "{}: kernel {}x{}, stride {}, padding {}. Kernel and stride must be positive, and "
        "padding less than the kernel.",
        name, kernel.height, kernel.width, stride, given);
  }
  const Window window{padded_axis(x.height(), kernel.height, stride, padding),
                      padded_axis(x.width(), kernel.width, stride, padding)};
  if (!window.vertical.fits(x.height()) || !window.horizontal.fits(x.width())) {
    fail_usage("{}: a {}x{} window does not fit its {} input.", name, kernel.height, kernel.width,
               describe_image_shape(shape_of(x)),
               Remedy("Raise --image-size. In a network of your own, padding helps too."));
  }
  return window;
}

}  // namespace residua
