#include "backend/opencl/lowering.h"
#include "backend/opencl/patch_convolution.h"

namespace residua::opencl {

Launch Lowering::operator()(const op::Convolution& op) const {
  const ConvProblem problem{op.direction, op.window,   op.groups,       shape(op.x),
                            shape(op.w),  shape(op.y), graph[op.x].type};
  const auto work = with_onednn(problem);
  if (!work) return lower_as_patches(*this, op, problem);

  // oneDNN needs aligned operands, but filters are packed too closely in the flat buffer for that.
  // An unaligned filter goes through a copy in the scratch.
  Scratch scratch{work->scratch_bytes};
  const Index copy_at = scratch.take(problem.w.elements());
  const auto bind = [=, *this](const Addresses& at, std::byte* own) {
    std::byte* filter = memory.aligned(at[op.w]) ? at[op.w] : own + copy_at;
    Kernel convolve = work->bind({at[op.x], filter, at[op.y], own}, workspace->take());
    if (filter == at[op.w]) return convolve;
    const Index bytes = graph[op.w].bytes();
    if (op.direction == op::ConvDirection::weight_gradient)
      return in_sequence({convolve, memory.copy(filter, at[op.w], bytes)});
    return in_sequence({memory.copy(at[op.w], filter, bytes), convolve});
  };
  return {{}, {}, scratch.bytes, "oneDNN " + work->implementation, bind};
}

}  // namespace residua::opencl
