// Decides which operations each convolution absorbs. fused_launch.cpp turns the decision into a
// launch, and rows.h runs the absorbed operations on each block of pixels.
//
// What is matched. Everything beside the convolution is optional. A tensor in brackets is not
// stored unless another launch reads it.
//
//   Forward, in training:   Activate -> [x] -> convolution -> y -> ChannelMoments
//   Forward, in inference:  convolution -> [y] -> Activate
//   Backward:               Activate, recomputed -> [x] -> weight gradient
//                           NormDataGradient -> [dy] -> weight gradient and data gradient
//                           data gradient -> [dx] -> GateGradient
//
// What is recomputed. A weight gradient needs its layer's input x, which would have to be kept from
// the forward pass. But if x is the output of an Activate whose own inputs are kept for batch
// norm's backward pass anyway, the weight gradient runs that Activate again on each block instead.
//
// Why moving work is safe. A fused launch takes one position, so the operations in it move. An
// activation or a gradient is written only once, the weights change only in the update, and memory
// is planned after fusion. So a move cannot make an operation see another value. It could only put
// a read before its write, and these rules prevent that:
//
//   - A producer moves later only as far as its output's first reader.
//   - A consumer moves earlier only if its other inputs have been written by then. The producers of
//     those inputs are then pinned, so that they do not move later past it.
//   - No operation is absorbed twice.
//
// lay_out_program() checks the outcome: it refuses a launch that reads what no earlier one stored.
#include <set>

#include "backend/cpu/fusion.h"
#include "backend/onednn.h"
#include "graph/uses.h"

namespace residua::cpu {
namespace {

/// Returns the position of the Activate that can be a forward convolution's epilogue. It must be
/// the result's only reader, since the result is not stored. The fused launch takes that position,
/// because the Activate's residual may be computed after the convolution.
std::optional<std::size_t> find_epilogue(const Graph& graph, const Uses& uses,
                                         const op::Convolution& conv) {
  const Uses::Positions& readers = uses.readers(conv.y);
  const auto* activate = readers.size() == 1 ? uses.get<op::Activate>(readers[0]) : nullptr;
  if (activate == nullptr || activate->x != conv.y || activate->mask || graph[conv.y].persistent())
    return std::nullopt;
  return readers[0];
}

class ConvFuser {
 public:
  ConvFuser(const Graph& graph, const ConvChooser& chooser, std::vector<Launch>& launches)
      : graph_(graph), uses_(graph), chooser_(chooser), launches_(launches) {}

  void fuse() {
    // Recomputation is settled first, since the forward launches must know what they need not
    // store.
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      const auto* activate = uses_.get<op::Activate>(i);
      if (activate != nullptr && should_recompute(*activate)) recomputed_.insert(activate->y);
    }
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      if (method_at(i) == Method::onednn || launches_[i].ops.empty()) continue;
      const auto& conv = *uses_.get<op::Convolution>(i);
      FusedConvolution fused{{conv}};
      std::size_t position = i;
      if (conv.direction != op::ConvDirection::forward) {
        match_backward(i, fused);
      } else if (const auto epilogue = find_epilogue(graph_, uses_, conv)) {
        fused.activation = absorb<op::Activate>(epilogue);
        position = *epilogue;
      } else {
        match_forward(i, fused);
      }
      launches_[i] = {};
      launches_[position] = fused_launch(graph_, chooser_, fused);
      fused_positions_.insert(position);
    }
  }

 private:
  /// Returns Method::onednn for an operation that is no convolution, too.
  [[nodiscard]] Method method_at(std::size_t position) const {
    const auto* conv = uses_.get<op::Convolution>(position);
    return conv == nullptr ? Method::onednn
                           : chooser_.method_for(chooser_.problem_of(graph_, *conv));
  }

  /// Tells whether the convolution visits x, or dx, in runs of consecutive pixels. Only then can it
  /// run an operation on that tensor. A kernel that gathers patches cannot.
  [[nodiscard]] bool streams_x(std::size_t position) const {
    const Method method = method_at(position);
    return method == Method::winograd ||
           (method == Method::direct && uses_.get<op::Convolution>(position)->window == Window{});
  }

  [[nodiscard]] bool is_weight_gradient(std::size_t position) const {
    return uses_.is_convolution(position, op::ConvDirection::weight_gradient);
  }

  /// Tells whether the weight gradient's pass over dy can also compute the data gradient after it.
  [[nodiscard]] bool can_compute_both_gradients(std::size_t position) const {
    const op::Convolution& conv = *uses_.get<op::Convolution>(position);
    const Method method = method_at(position);
    return uses_.is_convolution(position + 1, op::ConvDirection::data_gradient) &&
           uses_.get<op::Convolution>(position + 1)->y == conv.y &&
           method_at(position + 1) == method &&
           (method == Method::direct ||
            suits_winograd_for_both_gradients(chooser_.problem_of(graph_, conv)));
  }

  /// Recomputing an activation frees its memory if every weight gradient that reads it can do so,
  /// and costs none if the backward pass keeps the activation's inputs anyway.
  [[nodiscard]] bool should_recompute(const op::Activate& activate) const {
    const auto has_weight_gradient = [&](TensorId id) {
      return std::ranges::any_of(uses_.readers(id),
                                 [&](std::size_t i) { return is_weight_gradient(i); });
    };
    // A batch norm's input is kept for its GateGradient. A frozen batch norm has none.
    const auto is_gate = [&](std::size_t i) { return uses_.get<op::GateGradient>(i) != nullptr; };
    const bool x_is_kept = activate.norm && std::ranges::any_of(uses_.readers(activate.x), is_gate);
    // A plain residual is the block's input, which is kept for a weight gradient unless it is
    // itself recomputed. So in a chain of residual blocks, every other block's output is
    // recomputed.
    const bool residual_is_kept =
        !activate.residual || activate.residual_norm ||
        (has_weight_gradient(activate.residual) && !recomputed_.contains(activate.residual));
    return x_is_kept && residual_is_kept && has_weight_gradient(activate.y) &&
           std::ranges::all_of(uses_.readers(activate.y), [&](std::size_t i) {
             return !is_weight_gradient(i) || streams_x(i);
           });
  }

  /// Empties the slot at `position` and returns its operation. Returns nothing if the operation is
  /// of another kind, or already belongs to a fused launch.
  template <class Operation>
  std::optional<Operation> absorb(std::optional<std::size_t> position) {
    const Operation* operation = position ? uses_.get<Operation>(*position) : nullptr;
    if (operation == nullptr || launches_[*position].ops.empty() ||
        fused_positions_.contains(*position))
      return std::nullopt;
    launches_[*position] = {};
    return *operation;
  }

  /// Tells whether the producer of a tensor may move later, into the launch at `position`.
  [[nodiscard]] bool can_delay_producer(TensorId id, std::size_t position) const {
    return uses_.readers(id).front() == position && !graph_[id].persistent() &&
           !pinned_.contains(id);
  }

  /// Matches the Activate before a forward convolution and the ChannelMoments after it.
  void match_forward(std::size_t position, FusedConvolution& fused) {
    const op::Convolution conv = fused.convolutions.front();
    fused.moments =
        absorb<op::ChannelMoments>(uses_.only<op::ChannelMoments>(uses_.readers(conv.y)));
    if (!streams_x(position) || !can_delay_producer(conv.x, position)) return;
    const auto producer = uses_.writer(conv.x);
    const auto* activate = producer ? uses_.get<op::Activate>(*producer) : nullptr;
    // In inference, the Activate does better as the epilogue of the convolution before it.
    if (activate == nullptr || (uses_.readers(activate->x).size() == 1 && !activate->mask)) return;
    fused.x_producer = absorb<op::Activate>(producer);
    fused.stores_x = std::ranges::any_of(uses_.readers(conv.x), [&](std::size_t i) {
      return i != position && !(is_weight_gradient(i) && recomputed_.contains(conv.x));
    });
  }

  /// Matches what surrounds a weight gradient, or a data gradient that no weight gradient absorbed.
  void match_backward(std::size_t position, FusedConvolution& fused) {
    const op::Convolution conv = fused.convolutions.front();
    std::size_t last = position;
    if (is_weight_gradient(position)) {
      if (recomputed_.contains(conv.x)) {
        // This is a copy. The original still runs in the forward pass, and writes the mask there.
        fused.x_producer = *uses_.get<op::Activate>(uses_.writer(conv.x).value());
        fused.x_producer->mask = {};
      }
      if (can_compute_both_gradients(position))
        fused.convolutions.push_back(absorb<op::Convolution>(++last).value());
      if (can_delay_producer(conv.y, position)) {
        fused.dy_producer = absorb<op::NormDataGradient>(uses_.writer(conv.y));
        fused.stores_dy = uses_.readers(conv.y).back() > last;
      }
    }
    if (!is_weight_gradient(last) && streams_x(last))
      fused.gate = absorb_gate(fused.convolutions.back().x, position);
  }

  /// Moves the GateGradient that first reads `dx` earlier, into the launch at `position`.
  std::optional<op::GateGradient> absorb_gate(TensorId dx, std::size_t position) {
    const Uses::Positions& readers = uses_.readers(dx);
    const auto* gate = readers.empty() ? nullptr : uses_.get<op::GateGradient>(readers.front());
    // A gate that stores its result does so in place of dx, so nothing else may read dx.
    if (gate == nullptr || gate->dy == gate->other_dy || (gate->gated && readers.size() > 1))
      return std::nullopt;
    // Where a shortcut leaves, the gate adds a second gradient. Its other inputs date from the
    // forward pass.
    const TensorId other = gate->dy == dx ? gate->other_dy : gate->dy;
    if (other && uses_.writer(other) >= position) return std::nullopt;
    pinned_.insert(other);
    return absorb<op::GateGradient>(readers.front());
  }

  const Graph& graph_;
  Uses uses_;
  const ConvChooser& chooser_;
  std::vector<Launch>& launches_;
  /// The weight gradients compute these activations again, so they are not kept for them.
  std::set<TensorId> recomputed_;
  /// A gate that has moved earlier reads these gradients, sooner than `uses_` says. If their
  /// producers moved later, the gate would read memory that has not been written yet.
  std::set<TensorId> pinned_;
  std::set<std::size_t> fused_positions_;
};

/// Returns nothing if oneDNN has no fast kernel with this epilogue. Unlike op::Activate's ReLU,
/// oneDNN's turns NaN into zero. That hides no damaged weights, which are refused when loaded.
std::optional<Launch> onednn_launch_with_epilogue(ConvProblem problem, const op::Convolution& conv,
                                                  const op::Activate& activate) {
  problem.epilogue = Epilogue{static_cast<bool>(activate.residual), activate.relu};
  const auto prepared = prepare_onednn_convolution(problem);
  if (!prepared) return std::nullopt;
  Launch launch{{conv, activate},
                {{conv.x, conv.w, activate.norm}, {activate.y}},
                prepared->scratch_bytes,
                prepared->implementation,
                [=, bind = prepared->bind](const Addresses& at, std::byte* scratch) {
                  return bind({at[conv.x], at[conv.w], at[activate.y], scratch, at[activate.norm],
                               at[activate.residual]});
                }};
  if (activate.residual) launch.operands.reads.push_back(activate.residual);
  return launch;
}

}  // namespace

void fuse_own_convolutions(const Graph& graph, const ConvChooser& chooser,
                           std::vector<Launch>& launches) {
  ConvFuser(graph, chooser, launches).fuse();
}

void fuse_onednn_epilogues(const Graph& graph, const ConvChooser& chooser,
                           std::vector<Launch>& launches) {
  const Uses uses(graph);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (!uses.is_convolution(i, op::ConvDirection::forward)) continue;
    const op::Convolution& conv = *uses.get<op::Convolution>(i);
    const auto epilogue = find_epilogue(graph, uses, conv);
    // One of our convolutions may have absorbed the Activate already.
    if (!epilogue || launches[*epilogue].ops.size() != 1) continue;
    const op::Activate& activate = *uses.get<op::Activate>(*epilogue);
    const ConvProblem problem = chooser.problem_of(graph, conv);
    if (!activate.norm || activate.residual_norm || chooser.method_for(problem) != Method::onednn)
      continue;
    if (auto launch = onednn_launch_with_epilogue(problem, conv, activate)) {
      launches[*epilogue] = std::move(*launch);
      launches[i] = {};
    }
  }
}

}  // namespace residua::cpu
