#include "backend/cpu/pointwise.h"

#include <cstring>

#include "base/error.h"
#include "base/overloaded.h"

namespace residua::cpu {
namespace {

Range rows_of(const Block& block) { return {0, block.pixels.size()}; }

/// Copies `bytes` of each pixel. Nothing is copied if the memory plan has made both the same place.
void copy_channels(const BlockOperand& from, Index from_pitch, const BlockOperand& to,
                   Index to_pitch, Index bytes, const Block& block) {
  if (from.in(block) == to.in(block)) return;
  for (Index row = 0; row < block.pixels.size(); ++row)
    std::memcpy(to.in(block) + row * to_pitch, from.in(block) + row * from_pitch, bytes);
}

class StepBinder {
 public:
  explicit StepBinder(const StepPlaces& places)
      : graph_(places.graph),
        at_(places.at),
        rows_(places.rows),
        sums_(places.sums),
        type_(activation_type(graph_.precision())) {}

  PointwiseStep operator()(const op::ChannelMoments& op) const {
    return {[type = type_, sums = sums_, x = rows_(op.x)](const Block& block) {
              sums.add_moments({type, sums.channels, x.in(block), nullptr, x.gap}, rows_of(block),
                               block.part);
            },
            copy_of_both_sums(op.sums)};
  }

  PointwiseStep operator()(const op::Activate& op) const {
    return {[whole = activate_args(graph_, op, at_), x = rows_(op.x), residual = rows_(op.residual),
             y = rows_(op.y), mask = rows_(op.mask)](const Block& block) {
      ActivateArgs args = whole;
      args.x = x.in(block);
      args.residual = residual.in(block);
      args.y = y.in(block);
      args.mask = mask.in<std::uint8_t>(block);
      activate(args, rows_of(block));
    }};
  }

  PointwiseStep operator()(const op::GateGradient& op) const {
    return {[whole = gate_args(graph_, op, at_), dy = rows_(op.dy), other = rows_(op.other_dy),
             mask = rows_(op.mask), x = rows_(op.x), gated = rows_(op.gated), sums = sums_,
             has_sums = static_cast<bool>(op.sums)](const Block& block) {
              GateArgs args = whole;
              args.dy = dy.in(block);
              args.other_dy = other.in(block);
              args.mask = mask.in<std::uint8_t>(block);
              args.x = x.in(block);
              args.gated = gated.in(block);
              gate_gradient(args, rows_of(block), has_sums ? sums.of(block.part) : PartialSums{});
            },
            copy_of_both_sums(op.sums)};
  }

  PointwiseStep operator()(const op::NormDataGradient& op) const {
    return {[whole = norm_gradient_args(graph_, op, at_), dy = rows_(op.dy), mask = rows_(op.mask),
             x = rows_(op.x), dx = rows_(op.dx)](const Block& block) {
      NormGradientArgs args = whole;
      args.dy = dy.in(block);
      args.mask = mask.in<std::uint8_t>(block);
      args.x = x.in(block);
      args.dx = dx.in(block);
      norm_data_gradient(args, rows_of(block));
    }};
  }

  PointwiseStep operator()(const op::LayerNorm& op) const {
    return {[type = type_, channels = channels_of(op.x), x = rows_(op.x), y = rows_(op.y),
             scale = rows_(op.inverse_deviation),
             epsilon = static_cast<float>(op.epsilon)](const Block& block) {
      layer_norm(
          {type, channels, x.in(block), nullptr, scale.in<float>(block), y.in(block), epsilon},
          rows_of(block));
    }};
  }

  PointwiseStep operator()(const op::LayerNormGradient& op) const {
    return {[type = type_, channels = channels_of(op.y), y = rows_(op.y), dy = rows_(op.dy),
             scale = rows_(op.inverse_deviation), dx = rows_(op.dx)](const Block& block) {
      layer_norm_gradient(
          {type, channels, y.in(block), dy.in(block), scale.in<float>(block), dx.in(block)},
          rows_of(block));
    }};
  }

  PointwiseStep operator()(const op::MultiplyAdd& op) const {
    return {[type = type_, channels = channels_of(op.y), x = rows_(op.x), factor = rows_(op.factor),
             addend = rows_(op.addend), y = rows_(op.y),
             scale = static_cast<float>(op.scale)](const Block& block) {
      const auto input = [&](const BlockOperand& operand) {
        return MultiplyAddArgs::Input{operand.in(block), operand.per_image > 0 ? 0 : channels};
      };
      multiply_add({type, channels, input(x), input(factor), input(addend), scale, y.in(block)},
                   rows_of(block));
    }};
  }

  // With no mask and no output, op::GateGradient's kernel only sums its input and the products with
  // x.
  PointwiseStep operator()(const op::ChannelSum& op) const {
    const Index channels = channels_of(op.x);
    return {
        [type = type_, sums = sums_, x = rows_(op.x),
         factor = rows_(op.factor)](const Block& block) {
          gate_gradient(
              {.type = type, .channels = sums.channels, .dy = x.in(block), .x = factor.in(block)},
              rows_of(block), sums.of(block.part));
        },
        [channels, first = op.factor ? channels : 0,
         y = at_.as<float>(op.y)](const double* totals) {
          for (Index c = 0; c < channels; ++c) y[c] = static_cast<float>(totals[first + c]);
        }};
  }

  PointwiseStep operator()(const op::Dropout& op) const {
    return {[type = type_, rule = op.rule, shape = graph_[op.x].shape, x = rows_(op.x),
             y = rows_(op.y), keys = at_.as<const formula::ImageKey>(op.keys)](const Block& block) {
      const Index first = (block.pixels.begin - block.image * shape.area()) * shape.c;
      apply_mask({type, rule, keys[block.image], x.in(block), y.in(block)},
                 {first, first + block.pixels.size() * shape.c});
    }};
  }

  PointwiseStep operator()(const op::Concatenate& op) const {
    std::vector<std::function<void(const Block&)>> copies;
    BlockOperand place = rows_(op.y);
    for (const TensorId part : op.parts) {
      const Index bytes = channels_of(part) * size_of(type_);
      copies.emplace_back(std::bind_front(copy_channels, rows_(part), pitch_of(part), place,
                                          pitch_of(op.y), bytes));
      place.start += bytes;
    }
    return {[copies](const Block& block) {
      for (const auto& copy : copies) copy(block);
    }};
  }

  PointwiseStep operator()(const op::Slice& op) const {
    BlockOperand from = rows_(op.x);
    from.start += op.first_channel * size_of(type_);
    return {std::bind_front(copy_channels, from, pitch_of(op.x), rows_(op.y), pitch_of(op.y),
                            channels_of(op.y) * size_of(type_))};
  }

  template <class Other>
    requires(!op::Pointwise<Other>)
  [[noreturn]] PointwiseStep operator()(const Other& /*other*/) const {
    fail("internal error: {} is not pointwise.", Other::name);
  }

 private:
  [[nodiscard]] Index channels_of(TensorId id) const { return graph_[id].shape.c; }
  [[nodiscard]] Index pitch_of(TensorId id) const {
    return (channels_of(id) + at_.gap(id)) * size_of(type_);
  }

  [[nodiscard]] std::function<void(const double*)> copy_of_both_sums(TensorId sums) const {
    if (!sums) return {};
    return [count = 2 * channels_of(sums), to = at_.as<double>(sums)](const double* totals) {
      std::copy_n(totals, count, to);
    };
  }

  const Graph& graph_;
  const Addresses& at_;
  const std::function<BlockOperand(TensorId)>& rows_;
  ChannelSums sums_;
  DType type_;
};

/// Returns the operands whose gaps the operation's kernel heeds.
std::vector<TensorId> heeded_gaps(const Op& operation) {
  using Ids = std::vector<TensorId>;
  return std::visit(Overloaded{[](const op::ChannelMoments& op) { return Ids{op.x}; },
                               [](const op::Activate& op) { return Ids{op.x}; },
                               [](const op::GateGradient& op) { return Ids{op.x}; },
                               [](const op::NormDataGradient& op) { return Ids{op.x}; },
                               [](const op::Concatenate& op) {
                                 Ids all = op.parts;
                                 all.push_back(op.y);
                                 return all;
                               },
                               [](const auto&) { return Ids{}; }},
                    operation);
}

}  // namespace

PointwiseStep bind_step(const Op& operation, const StepPlaces& places) {
  return std::visit(StepBinder(places), operation);
}

bool has_sums(const Op& operation) {
  const auto* gate = std::get_if<op::GateGradient>(&operation);
  return std::holds_alternative<op::ChannelMoments>(operation) ||
         std::holds_alternative<op::ChannelSum>(operation) || (gate != nullptr && gate->sums);
}

bool works_by_image(const Graph& graph, const Op& operation) {
  const auto* product = std::get_if<op::MultiplyAdd>(&operation);
  if (product == nullptr) return std::holds_alternative<op::Dropout>(operation);
  return std::ranges::any_of(operands_of(operation).reads, [&](TensorId id) {
    return graph[id].shape != graph[product->y].shape;
  });
}

std::vector<TensorId> operands_that_may_have_gaps(const std::vector<Op>& operations) {
  std::map<TensorId, Index> unheeded_uses;
  for (const Op& operation : operations) {
    const op::Operands operands = operands_of(operation);
    for (const TensorId id : operands.reads) ++unheeded_uses[id];
    for (const TensorId id : operands.writes) ++unheeded_uses[id];
    for (const TensorId id : heeded_gaps(operation)) --unheeded_uses[id];
  }
  std::vector<TensorId> ids;
  for (const auto& [id, count] : unheeded_uses) {
    if (count == 0) ids.push_back(id);
  }
  return ids;
}

ActivateArgs activate_args(const Graph& graph, const op::Activate& op, const Addresses& at) {
  return {graph[op.x].type,
          graph[op.x].shape.c,
          at[op.x],
          affine_of(graph, at, op.norm, op.scale, op.bias),
          at[op.residual],
          affine_of(graph, at, op.residual_norm),
          op.function,
          at[op.y],
          at.as<std::uint8_t>(op.mask),
          at.gap(op.x)};
}

GateArgs gate_args(const Graph& graph, const op::GateGradient& op, const Addresses& at) {
  return {graph[op.dy].type,
          graph[op.dy].shape.c,
          at[op.dy],
          at[op.other_dy],
          at.as<std::uint8_t>(op.mask),
          at[op.x],
          norm_row(graph, at, op.norm, op::NormRow::mean),
          at[op.gated],
          op.function,
          affine_of(graph, at, op.norm, op.scale, op.bias),
          at.gap(op.x)};
}

NormGradientArgs norm_gradient_args(const Graph& graph, const op::NormDataGradient& op,
                                    const Addresses& at) {
  return {graph[op.x].type, graph[op.x].shape.c,        at[op.dy], at.as<std::uint8_t>(op.mask),
          at[op.x],         at.as<float>(op.dx_coeffs), at[op.dx], at.gap(op.x)};
}

}  // namespace residua::cpu
