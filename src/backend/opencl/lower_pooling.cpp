#include "backend/opencl/lowering.h"

namespace residua::opencl {

Launch Lowering::operator()(const op::MaxPool& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("pooling", op.x)
        .on_octets("max_pool", shape(op.y),
                   {SlidingWindow(op.window, shape(op.x)), at[op.x], at[op.y], at[op.argmax]});
  });
}

Launch Lowering::operator()(const op::MaxPoolGradient& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("pooling", op.dx)
        .on_octets("max_pool_gradient", shape(op.dx),
                   {SlidingWindow(op.window, shape(op.dx)), at[op.dy], at[op.argmax], at[op.dx]});
  });
}

Launch Lowering::operator()(const op::AveragePool& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("pooling", op.x)
        .on_octets("average_pool", shape(op.y),
                   {SlidingWindow(op.window, shape(op.x)), at[op.x], at[op.y]});
  });
}

Launch Lowering::operator()(const op::AveragePoolGradient& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("pooling", op.dx)
        .on_octets("average_pool_gradient", shape(op.dx),
                   {SlidingWindow(op.window, shape(op.dx)), at[op.dy], at[op.dx]});
  });
}

Launch Lowering::operator()(const op::Subsample& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape x = shape(op.x);
    const Shape y = shape(op.y);
    return kernels("pooling", op.x)
        .on_items("subsample", y.elements(),
                  {y.elements(), x.c, y.c, SlidingWindow(square_window(1, op.stride, 0), x),
                   at[op.x], at[op.y]});
  });
}

Launch Lowering::operator()(const op::SubsampleGradient& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape dx = shape(op.dx);
    return kernels("pooling", op.dx)
        .on_items("subsample_gradient", dx.elements(),
                  {dx.elements(), dx.c, shape(op.dy).c,
                   SlidingWindow(square_window(1, op.stride, 0), dx), at[op.dy], at[op.dx]});
  });
}

}  // namespace residua::opencl
