// Lowers products with broadcast, random masks, and joining and slicing channels.
#include "backend/opencl/lowering.h"

namespace residua::opencl {

Launch Lowering::operator()(const op::MultiplyAdd& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const auto repeats = [&](TensorId id) {
      return id ? shape(op.y).rows() / shape(id).rows() : 1;
    };
    return kernels("combining", op.y)
        .on_octets("multiply_add", shape(op.y),
                   {op.scale, at[op.x], repeats(op.x), at[op.factor], repeats(op.factor),
                    at[op.addend], repeats(op.addend), at[op.y]});
  });
}

Launch Lowering::operator()(const op::Dropout& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("combining", op.x)
        .on_octets("apply_mask", shape(op.x),
                   {shape(op.x).area(), op.rule, at[op.keys], at[op.x], at[op.y]});
  });
}

Launch Lowering::operator()(const op::Concatenate& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    std::vector<Kernel> copies;
    std::byte* place = at[op.y];
    for (const TensorId part : op.parts) {
      copies.push_back(kernels("combining", part)
                           .on_octets("copy_channels", shape(part),
                                      {at[part], shape(part).c, place, shape(op.y).c}));
      place += shape(part).c * size_of(graph[part].type);
    }
    return in_sequence(std::move(copies));
  });
}

Launch Lowering::operator()(const op::Slice& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const std::byte* place = at[op.x] + op.first_channel * size_of(graph[op.x].type);
    return kernels("combining", op.x)
        .on_octets("copy_channels", shape(op.y), {place, shape(op.x).c, at[op.y], shape(op.y).c});
  });
}

}  // namespace residua::opencl
