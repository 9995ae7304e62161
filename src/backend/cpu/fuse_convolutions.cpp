// Finds what each of our convolutions can take over. Positions are those of the graph's operations.
#include <set>

#include "backend/cpu/fused_launch.h"
#include "graph/uses.h"

namespace residua::cpu {
namespace {

class NeighbourFinder {
 public:
  NeighbourFinder(const Graph& graph, const ConvChooser& chooser, std::vector<Launch>& launches)
      : graph_(graph), uses_(graph), chooser_(chooser), launches_(launches) {}

  void fuse() {
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      if (const auto* activate = uses_.get<op::Activate>(i);
          activate != nullptr && can_be_made_again(*activate))
        made_again_.insert(activate->y);
    }
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      if (method_at(i) == Method::onednn || launches_[i].ops.empty()) continue;
      const auto& conv = *uses_.get<op::Convolution>(i);
      FusedWork work{{conv}};
      const std::size_t place = conv.direction == op::ConvDirection::forward
                                    ? gather_forward(i, work)
                                    : gather_backward(i, work);
      launches_[i].ops.clear();
      launches_[place] = fused_launch(graph_, chooser_, work);
      fused_.insert(place);
    }
  }

 private:
  [[nodiscard]] Method method_at(std::size_t position) const {
    const auto* conv = uses_.get<op::Convolution>(position);
    return conv == nullptr ? Method::onednn
                           : chooser_.method_for(chooser_.problem_of(graph_, *conv));
  }

  /// Whether the convolution goes through x, or dx, in order and by its real pixels.
  [[nodiscard]] bool streams_x(std::size_t position) const {
    const Method method = method_at(position);
    return method == Method::winograd ||
           (method == Method::direct && uses_.get<op::Convolution>(position)->window == Window{});
  }

  [[nodiscard]] bool is_weight_gradient(std::size_t position) const {
    return uses_.is_convolution(position, op::ConvDirection::weight_gradient);
  }

  /// Whether a weight gradient's pass can make the data gradient after it too.
  [[nodiscard]] bool gives_both_gradients(std::size_t position) const {
    const op::Convolution& conv = *uses_.get<op::Convolution>(position);
    const Method method = method_at(position);
    return uses_.is_convolution(position + 1, op::ConvDirection::data_gradient) &&
           uses_.get<op::Convolution>(position + 1)->y == conv.y &&
           method_at(position + 1) == method &&
           (method == Method::direct ||
            suits_winograd_for_both_gradients(chooser_.problem_of(graph_, conv)));
  }

  /// It pays if the activation's inputs are kept for the backward pass anyway.
  [[nodiscard]] bool can_be_made_again(const op::Activate& activate) const {
    const auto has_weight_gradient = [&](TensorId id) {
      return std::ranges::any_of(uses_.readers(id),
                                 [&](std::size_t i) { return is_weight_gradient(i); });
    };
    const bool residual_is_kept =
        !activate.residual || activate.residual_norm ||
        (has_weight_gradient(activate.residual) && !made_again_.contains(activate.residual));
    const auto is_gate = [&](std::size_t i) { return uses_.get<op::GateGradient>(i) != nullptr; };
    // Not so before a frozen batch norm.
    const bool x_is_kept = activate.norm && std::ranges::any_of(uses_.readers(activate.x), is_gate);
    return x_is_kept && residual_is_kept && has_weight_gradient(activate.y) &&
           std::ranges::all_of(uses_.readers(activate.y), [&](std::size_t i) {
             return !is_weight_gradient(i) || streams_x(i);
           });
  }

  /// Takes the operation at `position` out of its own launch, if it is of that kind and still
  /// there.
  template <class Operation>
  std::optional<Operation> take(std::optional<std::size_t> position) {
    const Operation* operation = position ? uses_.get<Operation>(*position) : nullptr;
    if (operation == nullptr || launches_[*position].ops.empty() || fused_.contains(*position))
      return std::nullopt;
    launches_[*position].ops.clear();
    return *operation;
  }

  [[nodiscard]] bool is_transient(TensorId id) const { return !graph_[id].persistent(); }

  /// Returns the fused launch's position.
  std::size_t gather_forward(std::size_t position, FusedWork& work) {
    const op::Convolution conv = work.convolutions.front();
    const Uses::Positions& readers = uses_.readers(conv.y);
    if (const auto* next = readers.size() == 1 ? uses_.get<op::Activate>(readers[0]) : nullptr;
        next != nullptr && next->x == conv.y && !next->mask && is_transient(conv.y)) {
      work.activation = take<op::Activate>(readers[0]);
      return readers[0];
    }
    work.moments = take<op::ChannelMoments>(uses_.only<op::ChannelMoments>(readers));
    const Uses::Positions& users = uses_.readers(conv.x);
    if (!streams_x(position) || users.front() != position || !is_transient(conv.x)) return position;
    const auto maker = uses_.writer(conv.x);
    const auto* activate = maker ? uses_.get<op::Activate>(*maker) : nullptr;
    // In inference, the convolution before does better to take it.
    if (activate == nullptr || (uses_.readers(activate->x).size() == 1 && !activate->mask))
      return position;
    work.makes_x = take<op::Activate>(maker);
    work.stores_x = std::ranges::any_of(users, [&](std::size_t i) {
      return i != position && !(is_weight_gradient(i) && made_again_.contains(conv.x));
    });
    return position;
  }

  std::size_t gather_backward(std::size_t position, FusedWork& work) {
    const op::Convolution conv = work.convolutions.front();
    std::size_t last = position;
    if (is_weight_gradient(position)) {
      if (made_again_.contains(conv.x)) {
        work.makes_x = *uses_.get<op::Activate>(uses_.writer(conv.x).value());
        work.makes_x->mask = {};
      }
      if (gives_both_gradients(position))
        work.convolutions.push_back(take<op::Convolution>(++last).value());
      if (const Uses::Positions& users = uses_.readers(conv.y);
          users.front() == position && is_transient(conv.y) && !read_early_.contains(conv.y)) {
        work.makes_dy = take<op::NormDataGradient>(uses_.writer(conv.y));
        work.stores_dy = users.back() > last;
      }
    }
    if (!is_weight_gradient(last) && streams_x(last))
      work.gate = take_gate(work.convolutions.back().x, position);
    return position;
  }

  std::optional<op::GateGradient> take_gate(TensorId dx, std::size_t position) {
    const Uses::Positions& readers = uses_.readers(dx);
    const auto* gate = readers.empty() ? nullptr : uses_.get<op::GateGradient>(readers.front());
    if (gate == nullptr || gate->dy == gate->other_dy || (gate->gated && readers.size() > 1))
      return std::nullopt;
    const TensorId other = gate->dy == dx ? gate->other_dy : gate->dy;
    if (other && uses_.writer(other) >= position) return std::nullopt;
    read_early_.insert(other);
    return take<op::GateGradient>(readers.front());
  }

  const Graph& graph_;
  Uses uses_;
  const ConvChooser& chooser_;
  std::vector<Launch>& launches_;
  std::set<TensorId> made_again_;
  /// By a gate that has moved up, so what writes them must not move down.
  std::set<TensorId> read_early_;
  std::set<std::size_t> fused_;
};

}  // namespace

void fuse_around_own_convolutions(const Graph& graph, const ConvChooser& chooser,
                                  std::vector<Launch>& launches) {
  if (graph.precision() == Precision::fp32) NeighbourFinder(graph, chooser, launches).fuse();
}

}  // namespace residua::cpu
