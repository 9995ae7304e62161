// Lowers the loss, and the optimizer's passes over the flat buffers.
#include "backend/opencl/lowering.h"
#include "backend/update_arithmetic.h"

namespace residua::opencl {

Launch Lowering::operator()(const op::SoftmaxCrossEntropy& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape logits = shape(op.logits);
    return kernels("loss", op.logits)
        .on_groups("softmax_cross_entropy", logits.n,
                   {logits.c, at[op.logits], at[op.targets], at[op.sample_weights],
                    at[op.loss_scale], at[op.losses], at[op.dlogits]});
  });
}

Launch Lowering::operator()(const op::ElementLoss& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape logits = shape(op.logits);
    return kernels("loss", op.logits)
        .on_groups("element_loss", logits.n,
                   {logits.c, op.loss == Loss::squared_error, at[op.logits], at[op.targets],
                    at[op.target_weights], at[op.sample_weights], at[op.loss_scale], at[op.losses],
                    at[op.dlogits]});
  });
}

Launch Lowering::operator()(const op::Convert& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const bool narrows = graph[op.x].type == DType::f32;
    return kernels("conversions", narrows ? op.y : op.x)
        .on_octets(narrows ? "narrow" : "widen", shape(op.x), {at[op.x], at[op.y]});
  });
}

Launch Lowering::operator()(const op::Accumulate& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index count = shape(op.total).c;
    return kernels("update").on_items("accumulate", count,
                                      {count, op.release, at[op.gradients], at[op.total]});
  });
}

Launch Lowering::operator()(const op::FindOverflow& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index count = shape(op.gradients).c;
    return in_sequence({kernels("update").on_items("clear_flag", 1, {at[op.overflow]}),
                        kernels("update").on_items("find_overflow", divide_up(count, 8),
                                                   {count, at[op.gradients], at[op.overflow]})});
  });
}

Launch Lowering::operator()(const op::SegmentProducts& op) const {
  const Index columns = shape(op.sums).c;
  const Index parts = std::min<Index>(divide_up(shape(op.a).c, 4096), 32);
  const auto bind = [=, *this](const Addresses& at, std::byte* partials) {
    return in_sequence({kernels("update").on_groups(
                            "segment_products", columns * parts,
                            {columns, parts, at[op.segments], at[op.a], at[op.b], partials}),
                        kernels("update").on_items("finish_segment_products", columns,
                                                   {columns, parts, partials, at[op.sums]})});
  };
  return own_launch(bind, columns * parts * Index{sizeof(cl_float2)});
}

Launch Lowering::operator()(const op::PlanUpdate& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("update").on_groups(
        "plan_update", 1,
        {shape(op.plan).c, formula_for(op.rule), at[op.segments], at[op.learning_rate],
         at[op.loss_scale], at[op.overflow], at[op.gradient_squares], at[op.parameter_squares],
         at[op.gradient_dots], at[op.updates], at[op.plan]});
  });
}

Launch Lowering::operator()(const op::ApplyUpdate& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index octets = checked_int(shape(op.parameters).c) / 8;
    return kernels("update").on_items(
        "apply_update", octets,
        {octets, shape(op.plan).c, formula_for(op.rule), at[op.segments], at[op.gradients],
         at[op.preconditioned], at[op.plan], at[op.learning_rate], at[op.overflow],
         at[op.parameters], at[op.velocity], at[op.squares]});
  });
}

Launch Lowering::operator()(const op::Blend& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index count = shape(op.x).c;
    return kernels("update").on_items(
        "blend", count, {count, at[op.x], at[op.share], at[op.overflow], at[op.average]});
  });
}

Launch Lowering::operator()(const op::AdjustLossScale& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("update").on_items("adjust_loss_scale", 1,
                                      {formula_for(op), at[op.overflow], at[op.loss_scale]});
  });
}

}  // namespace residua::opencl
