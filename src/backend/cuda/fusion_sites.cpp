#include "backend/cuda/fusion_sites.h"

#include "graph/uses.h"

namespace residua::cuda {
namespace {

class SiteFinder : Uses {
 public:
  explicit SiteFinder(const Graph& graph) : Uses(graph), graph_(graph) {}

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
    const auto activate = writer(input);
    if (!activate || get<op::Activate>(*activate) == nullptr) return std::nullopt;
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
    const std::size_t data_gradient = writer(gradient).value();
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

  const Graph& graph_;
};

}  // namespace

std::vector<FusionSite> find_fusion_sites(const Graph& graph) { return SiteFinder(graph).find(); }

}  // namespace residua::cuda
