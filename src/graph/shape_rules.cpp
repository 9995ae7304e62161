// The shapes and types that each operation requires of its operands. Graph::add() checks them, so a
// mistake in building a graph is an error there and never a kernel's access out of bounds.
#include "base/error.h"
#include "graph/batch.h"
#include "graph/graph.h"

namespace residua {
namespace {

class ShapeRules {
 public:
  ShapeRules(const Graph& graph, std::string_view operation)
      : graph_(graph),
        operation_(operation),
        activation_(activation_type(graph.precision())),
        master_(master_type(graph.precision())) {}

  void operator()(const op::NormalizePixels& op) const {
    const Shape shape = activation(op.y);
    check(shape.c == std::ssize(op.scale) && shape.c == std::ssize(op.shift));
    const bool bytes = graph_[op.pixels].type == DType::u8;
    check(shape.c <= (bytes ? 3 : max_channels));
    expect(op.pixels, shape, bytes ? DType::u8 : DType::f32);
  }

  void operator()(const op::Convolution& op) const {
    const Shape x = activation(op.x);
    const Index outputs = activation(op.y).c;
    check(op.groups > 0 && x.c % op.groups == 0 && outputs % op.groups == 0);
    expect(op.y, op.window.output_shape(x, outputs), activation_);
    check(shape(op.w) == op.window.filter_shape(outputs, x.c / op.groups));
    check(graph_[op.w].type == master_ || graph_[op.w].type == activation_);
  }

  void operator()(const op::ChannelMoments& op) const {
    expect(op.sums, table_shape(2, activation(op.x).c), DType::f64);
  }

  void operator()(const op::NormCoefficients& op) const {
    const Index channels = shape(op.norm).c;
    expect(op.norm, table_shape(op::NormRow::count, channels), master_);
    optional(op.sums, table_shape(2, channels), DType::f64);
    for (const TensorId id : {op.gamma, op.beta, op.running_mean, op.running_variance}) {
      expect(id, vector_shape(channels), master_);
    }
    optional(op.narrow_norm, table_shape(2, channels), DType::f16);
    check(!op.sums || op.count > 0);
  }

  void operator()(const op::Activate& op) const {
    const Shape x = activation(op.x);
    expect(op.y, x, activation_);
    optional(op.residual, x, activation_);
    affine(x.c, op.norm, op.scale, op.bias);
    optional(op.residual_norm, table_shape(op::NormRow::count, x.c), master_);
    optional(op.mask, mask_shape(x), DType::u8);
    check((op.residual || !op.residual_norm) && (op.function == Nonlinearity::relu || !op.mask));
  }

  void operator()(const op::GateGradient& op) const {
    const Shape dy = activation(op.dy);
    for (const TensorId id : {op.other_dy, op.x, op.gated}) optional(id, dy, activation_);
    optional(op.mask, mask_shape(dy), DType::u8);
    affine(dy.c, op.norm, op.scale, op.bias);
    optional(op.sums, table_shape(2, dy.c), DType::f64);
    check(op.sums ? op.x && op.norm : static_cast<bool>(op.gated));
    if (op.function == Nonlinearity::none) {
      check(!op.scale && !op.bias && (op.sums || !op.x));
    } else {
      check(slope_needs_input(op.function) && op.x && op.gated && !op.mask);
    }
  }

  void operator()(const op::NormGradientCoefficients& op) const {
    const Index channels = shape(op.sums).c;
    expect(op.sums, table_shape(2, channels), DType::f64);
    expect(op.norm, table_shape(op::NormRow::count, channels), master_);
    expect(op.dx_coeffs, table_shape(op::DxRow::count, channels), master_);
    for (const TensorId id : {op.dgamma, op.dbeta}) expect(id, vector_shape(channels), master_);
    check(op.count > 0);
  }

  void operator()(const op::NormDataGradient& op) const {
    const Shape x = activation(op.x);
    for (const TensorId id : {op.dy, op.dx}) expect(id, x, activation_);
    optional(op.mask, mask_shape(x), DType::u8);
    expect(op.dx_coeffs, table_shape(op::DxRow::count, x.c), master_);
  }

  void operator()(const op::LayerNorm& op) const {
    const Shape x = activation(op.x);
    expect(op.y, x, activation_);
    optional(op.inverse_deviation, x.with_channels(1), master_);
  }

  void operator()(const op::LayerNormGradient& op) const {
    const Shape y = activation(op.y);
    for (const TensorId id : {op.dy, op.dx}) expect(id, y, activation_);
    expect(op.inverse_deviation, y.with_channels(1), master_);
  }

  void operator()(const op::MultiplyAdd& op) const {
    const Shape y = activation(op.y);
    check(static_cast<bool>(op.x));
    for (const TensorId id : {op.x, op.factor, op.addend})
      check(!id || activation(id) == y || shape(id) == y.one_pixel_each());
  }

  void operator()(const op::ImageSum& op) const {
    optional(op.factor, activation(op.x), activation_);
    expect(op.y, shape(op.x).one_pixel_each(), activation_);
  }

  void operator()(const op::ChannelSum& op) const {
    optional(op.factor, activation(op.x), activation_);
    expect(op.y, vector_shape(shape(op.x).c), master_);
  }

  void operator()(const op::Dropout& op) const {
    expect(op.y, activation(op.x), activation_);
    expect(op.keys, {shape(op.x).n, 1, 1, sizeof(formula::ImageKey)}, DType::u8);
  }

  void operator()(const op::Concatenate& op) const {
    const Shape y = activation(op.y);
    Index channels = 0;
    for (const TensorId part : op.parts) {
      check(activation(part).with_channels(y.c) == y);
      channels += shape(part).c;
    }
    check(channels == y.c);
  }

  void operator()(const op::Slice& op) const {
    const Shape x = activation(op.x);
    check(activation(op.y).with_channels(x.c) == x);
    check(op.first_channel >= 0 && op.first_channel + shape(op.y).c <= x.c);
  }

  void operator()(const op::MaxPool& op) const { pooling(op.window, op.x, op.y, op.argmax); }

  void operator()(const op::MaxPoolGradient& op) const {
    check(static_cast<bool>(op.argmax));
    pooling(op.window, op.dx, op.dy, op.argmax);
  }

  void operator()(const op::AveragePool& op) const { pooling(op.window, op.x, op.y, {}); }
  void operator()(const op::AveragePoolGradient& op) const { pooling(op.window, op.dx, op.dy, {}); }
  void operator()(const op::Subsample& op) const { subsampling(op.stride, op.x, op.y); }
  void operator()(const op::SubsampleGradient& op) const { subsampling(op.stride, op.dx, op.dy); }

  void operator()(const op::SoftmaxCrossEntropy& op) const {
    const Shape logits = activation(op.logits);
    check(logits.rows() == logits.n);
    expect(op.dlogits, logits, activation_);
    expect(op.targets, logits, master_);
    for (const TensorId id : {op.sample_weights, op.losses}) {
      expect(id, vector_shape(logits.n), master_);
    }
    optional(op.loss_scale, vector_shape(op::LossScaleField::count), master_);
  }

  void operator()(const op::ElementLoss& op) const {
    check(op.loss != Loss::softmax_cross_entropy);
    expect(op.target_weights, shape(op.logits), master_);
    (*this)(op::SoftmaxCrossEntropy{op.logits, op.targets, op.sample_weights, op.loss_scale,
                                    op.losses, op.dlogits});
  }

  void operator()(const op::Convert& op) const {
    const bool narrows = graph_[op.x].type == master_;
    expect(narrows ? op.x : op.y, shape(narrows ? op.y : op.x), master_);
    check(size_of(graph_[narrows ? op.y : op.x].type) == 2);
  }

  void operator()(const op::Accumulate& op) const {
    for (const TensorId id : {op.gradients, op.total})
      expect(id, vector_shape(shape(op.total).c), master_);
  }

  void operator()(const op::StartAllReduce& op) const {
    expect(op.y, shape(op.x), graph_[op.x].type);
    check(graph_[op.x].type != DType::u8);
  }

  void operator()(const op::AwaitAllReduces& op) const { check(static_cast<bool>(op.result)); }

  void operator()(const op::FindOverflow& op) const {
    expect(op.gradients, vector_shape(shape(op.gradients).c), master_);
    expect(op.overflow, {}, master_);
  }

  void operator()(const op::SegmentProducts& op) const {
    for (const TensorId id : {op.a, op.b}) expect(id, vector_shape(shape(op.a).c), master_);
    expect(op.sums, vector_shape(segment_count(op.segments)), DType::f64);
  }

  void operator()(const op::PlanUpdate& op) const {
    const Index count = segment_count(op.segments);
    expect(op.plan, table_shape(op::PlanRow::count, count), master_);
    expect(op.learning_rate, {}, master_);
    for (const TensorId id : {op.overflow, op.updates}) optional(id, {}, master_);
    optional(op.loss_scale, vector_shape(op::LossScaleField::count), master_);
    for (const TensorId id : {op.gradient_squares, op.parameter_squares, op.gradient_dots}) {
      optional(id, vector_shape(count), DType::f64);
    }
    check(op.rule.trust == 0 || (op.gradient_squares && op.parameter_squares));
    check(op.rule.clip_norm == 0 || op.gradient_squares);
    check(op.rule.kl_clip == 0 || op.rule.penalty == 0);
    check((op.rule.kl_clip > 0 || op.rule.penalty > 0) == static_cast<bool>(op.gradient_dots));
    check((op.rule.kind == op::UpdateRule::Kind::adam) == static_cast<bool>(op.updates));
  }

  void operator()(const op::ApplyUpdate& op) const {
    const Shape flat = vector_shape(shape(op.parameters).c);
    for (const TensorId id : {op.gradients, op.parameters, op.velocity}) expect(id, flat, master_);
    for (const TensorId id : {op.preconditioned, op.squares}) optional(id, flat, master_);
    optional(op.narrow_parameters, flat, activation_);
    expect(op.plan, table_shape(op::PlanRow::count, segment_count(op.segments)), master_);
    expect(op.learning_rate, {}, master_);
    optional(op.overflow, {}, master_);
    check(flat.c % op::SegmentRow::alignment == 0);
    check((op.rule.kind == op::UpdateRule::Kind::momentum) == !op.squares);
  }

  void operator()(const op::Blend& op) const {
    for (const TensorId id : {op.x, op.average}) expect(id, vector_shape(shape(op.x).c), master_);
    expect(op.share, {}, master_);
    optional(op.overflow, {}, master_);
  }

  void operator()(const op::Gram& op) const {
    const Index side = op.window.filter_shape(1, activation(op.x).c).elements() + (op.ones ? 1 : 0);
    expect(op.gram, table_shape(side, side), master_);
    optional(op.loss_scale, vector_shape(op::LossScaleField::count), master_);
  }

  void operator()(const op::MatrixProduct& op) const {
    const Index m = shape(op.y).w;
    const Index n = shape(op.y).c;
    const Index k = op.transpose_a ? shape(op.a).w : shape(op.a).c;
    expect(op.a, op.transpose_a ? table_shape(k, m) : table_shape(m, k), master_);
    expect(op.b, op.transpose_b ? table_shape(n, k) : table_shape(k, n), master_);
    expect(op.y, table_shape(m, n), master_);
    for (const TensorId id : {op.addend, op.factors}) optional(id, shape(op.y), master_);
  }

  void operator()(const op::AdjustLossScale& op) const {
    expect(op.overflow, {}, master_);
    expect(op.loss_scale, vector_shape(op::LossScaleField::count), master_);
  }

 private:
  void check(bool rule) const {
    if (!rule) fail("internal error: the operands of {} do not fit together.", operation_);
  }

  [[nodiscard]] Shape shape(TensorId id) const {
    check(static_cast<bool>(id));
    return graph_[id].shape;
  }

  void expect(TensorId id, Shape wanted, DType type) const {
    check(shape(id) == wanted && graph_[id].type == type);
  }

  void optional(TensorId id, Shape wanted, DType type) const {
    if (id) expect(id, wanted, type);
  }

  /// Checks that the tensor has the activation type, and returns its shape.
  [[nodiscard]] Shape activation(TensorId id) const {
    expect(id, shape(id), activation_);
    return shape(id);
  }

  [[nodiscard]] Index segment_count(TensorId segments) const {
    expect(segments, table_shape(op::SegmentRow::count, shape(segments).c), DType::f64);
    return shape(segments).c;
  }

  void pooling(const Window& window, TensorId large, TensorId small, TensorId argmax) const {
    const Shape pooled = window.output_shape(activation(large), shape(large).c);
    expect(small, pooled, activation_);
    optional(argmax, pooled, DType::u8);
    check(!argmax || window.vertical.kernel * window.horizontal.kernel <= 256);
  }

  void affine(Index channels, TensorId norm, TensorId scale, TensorId bias) const {
    optional(norm, table_shape(op::NormRow::count, channels), master_);
    for (const TensorId id : {scale, bias}) optional(id, vector_shape(channels), master_);
    check(!norm || (!scale && !bias));
  }

  void subsampling(Index stride, TensorId large, TensorId small) const {
    const Shape x = activation(large);
    check(stride > 0 && shape(small).c >= x.c);
    expect(small, square_window(1, stride, 0).output_shape(x, shape(small).c), activation_);
  }

  const Graph& graph_;
  std::string_view operation_;
  DType activation_;
  DType master_;
};

}  // namespace

void check_shapes(const Graph& graph, const Op& operation) {
  std::visit(ShapeRules(graph, name_of(operation)), operation);
}

}  // namespace residua
