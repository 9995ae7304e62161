#include "backend/cuda/fusion_sites.h"

#include <algorithm>

namespace residua::cuda {
namespace {

using Positions = std::vector<std::size_t>;

class SiteFinder {
 public:
  explicit SiteFinder(const Graph& graph)
      : graph_(graph), readers_(graph.tensors().size()), writers_(graph.tensors().size()) {
    for (std::size_t i = 0; i < graph.ops().size(); ++i) {
      const op::Operands operands = operands_of(graph.ops()[i]);
      for (const TensorId id : operands.reads) readers_[id.index].push_back(i);
      for (const TensorId id : operands.writes) writers_[id.index].push_back(i);
    }
  }

  [[nodiscard]] std::vector<FusionSite> find() const {
    std::vector<FusionSite> sites;
    for (std::size_t i = 0; i < graph_.ops().size(); ++i) {
      if (!is_convolution(i, op::ConvDirection::forward)) continue;
      const FusionSite site{i, only<op::ChannelMoments>(readers(at<op::Convolution>(i).y)),
                            inner_before(i)};
      if (site.moments || site.inner) sites.push_back(site);
    }
    return sites;
  }

 private:
  [[nodiscard]] std::optional<FusionSite::Inner> inner_before(std::size_t forward) const {
    const TensorId input = at<op::Convolution>(forward).x;
    const auto activate = only<op::Activate>(writers_[input.index]);
    if (!activate) return std::nullopt;
    const auto& relu = at<op::Activate>(*activate);
    if (!relu.norm || relu.residual || !relu.mask || readers(input).size() != 2)
      return std::nullopt;

    const std::size_t weight_gradient = readers(input).back();
    const auto gate = only<op::GateGradient>(readers(relu.mask));
    const auto norm_gradient = only<op::NormDataGradient>(readers(relu.mask));
    if (!is_convolution(weight_gradient, op::ConvDirection::weight_gradient) || !gate ||
        !norm_gradient) {
      return std::nullopt;
    }
    // The data gradient will be stored gated, so nothing else may read it.
    const TensorId gradient = at<op::GateGradient>(*gate).dy;
    const std::size_t data_gradient = writers_[gradient.index].front();
    if (!is_convolution(data_gradient, op::ConvDirection::data_gradient) ||
        readers(gradient) != Positions{*gate, *norm_gradient}) {
      return std::nullopt;
    }
    return FusionSite::Inner{*activate, weight_gradient, data_gradient, *gate, *norm_gradient};
  }

  template <class Operation>
  [[nodiscard]] const Operation& at(std::size_t position) const {
    return std::get<Operation>(graph_.ops()[position]);
  }

  /// The one position that holds such an operation, if there is exactly one.
  template <class Operation>
  [[nodiscard]] std::optional<std::size_t> only(Positions positions) const {
    std::erase_if(positions, [&](std::size_t i) {
      return !std::holds_alternative<Operation>(graph_.ops()[i]);
    });
    return positions.size() == 1 ? std::optional(positions.front()) : std::nullopt;
  }

  [[nodiscard]] bool is_convolution(std::size_t position, op::ConvDirection direction) const {
    const auto* conv = std::get_if<op::Convolution>(&graph_.ops()[position]);
    return conv != nullptr && conv->direction == direction;
  }

  [[nodiscard]] const Positions& readers(TensorId id) const { return readers_[id.index]; }

  const Graph& graph_;
  std::vector<Positions> readers_;
  std::vector<Positions> writers_;
};

}  // namespace

std::vector<FusionSite> find_fusion_sites(const Graph& graph) { return SiteFinder(graph).find(); }

}  // namespace residua::cuda
