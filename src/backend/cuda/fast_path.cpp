// The fast path folds batch norm and ReLU into cuDNN's convolutions; the base path runs each
// operation by itself. For every fusion site, each possible rewrite of the site's launches runs on
// noise beside the base path. A rewrite is taken only if it is faster and its results agree, so a
// wrong or slow cuDNN engine can cost a fusion but cannot corrupt a step.
#include "backend/cuda/fast_path.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <utility>

#include "backend/cuda/autotune.h"
#include "backend/cuda/conv_library.h"
#include "graph/uses.h"

namespace residua::cuda {
namespace {

template <class Operation>
const Operation& op_at(const Graph& graph, std::size_t position) {
  return std::get<Operation>(graph.ops()[position]);
}

/// Returns the batch norm and ReLU that produce a convolution's `input`, if they can be fused.
std::optional<FusionSite::Prologue> find_prologue(const Graph& graph, const Uses& uses,
                                                  TensorId input) {
  const auto activate = uses.writer(input);
  const auto* relu = activate ? uses.get<op::Activate>(*activate) : nullptr;
  if (relu == nullptr || !relu->norm || relu->residual || !relu->mask ||
      uses.readers(input).size() != 2) {
    return std::nullopt;
  }
  const std::size_t weight_gradient = uses.readers(input).back();
  const auto gate = uses.only<op::GateGradient>(uses.readers(relu->mask));
  const auto norm_gradient = uses.only<op::NormDataGradient>(uses.readers(relu->mask));
  if (!uses.is_convolution(weight_gradient, op::ConvDirection::weight_gradient) || !gate ||
      !norm_gradient) {
    return std::nullopt;
  }
  // The data gradient will be stored gated, so nothing else may read it.
  const TensorId gradient = op_at<op::GateGradient>(graph, *gate).dy;
  const std::size_t data_gradient = uses.writer(gradient).value();
  if (!uses.is_convolution(data_gradient, op::ConvDirection::data_gradient) ||
      uses.readers(gradient) != Uses::Positions{*gate, *norm_gradient}) {
    return std::nullopt;
  }
  return FusionSite::Prologue{*activate, weight_gradient, data_gradient, *gate, *norm_gradient};
}

/// Maps positions in the graph to new launches. An empty entry means that another launch has taken
/// over that operation.
using Rewrite = std::map<std::size_t, std::optional<Launch>>;

Rewrite joined(Rewrite a, const Rewrite& b) {
  a.insert(b.begin(), b.end());
  return a;
}

/// Builds the rewrites of one site for which cuDNN has plans. Their names go into the autotune
/// cache.
class Rewriter {
 public:
  Rewriter(GpuBackend& gpu, const Graph& graph, const FusionSite& site)
      : gpu_(gpu), graph_(graph), site_(site) {}

  [[nodiscard]] std::map<std::string, Rewrite> all() const {
    std::map<std::string, Rewrite> rewrites;
    const auto sums = forward(Pattern::forward_with_sums);
    const auto gated = gated_data_gradient();
    if (sums) rewrites["sums"] = *sums;
    if (gated) rewrites["gated"] = *gated;
    if (sums && gated) rewrites["sums, gated"] = joined(*sums, *gated);
    if (!gated) return rewrites;
    // Once the ReLU's output and mask are no longer stored, all three directions must do without.
    const auto normed = forward(Pattern::normed_forward_with_sums);
    const auto weights = normed_weight_gradient();
    if (normed && weights) {
      rewrites["normed"] = joined(joined(*normed, *weights), *gated);
      rewrites["normed"][site_.prologue->activate] = std::nullopt;
    }
    return rewrites;
  }

 private:
  [[nodiscard]] std::optional<Rewrite> forward(Pattern pattern) const {
    if (!site_.moments) return std::nullopt;
    const auto& conv = op_at<op::Convolution>(graph_, site_.forward);
    const auto& moments = op_at<op::ChannelMoments>(graph_, *site_.moments);
    auto launch = fused(conv, pattern, moments.sums);
    if (!launch) return std::nullopt;
    launch->ops.insert(launch->ops.end(), {conv, moments});
    launch->operands.reads.push_back(conv.w);
    if (pattern == Pattern::forward_with_sums) launch->operands.reads.push_back(conv.x);
    launch->operands.writes = {conv.y, moments.sums};
    return Rewrite{{site_.forward, launch}, {*site_.moments, std::nullopt}};
  }

  [[nodiscard]] std::optional<Rewrite> normed_weight_gradient() const {
    const auto& conv = op_at<op::Convolution>(graph_, site_.prologue->weight_gradient);
    auto launch = fused(conv, Pattern::normed_weight_gradient, {});
    if (!launch) return std::nullopt;
    launch->ops.emplace_back(conv);
    launch->operands.reads.push_back(conv.y);
    launch->operands.writes = {conv.w};
    return Rewrite{{site_.prologue->weight_gradient, launch}};
  }

  [[nodiscard]] std::optional<Rewrite> gated_data_gradient() const {
    if (!site_.prologue) return std::nullopt;
    const auto& conv = op_at<op::Convolution>(graph_, site_.prologue->data_gradient);
    op::GateGradient summing = op_at<op::GateGradient>(graph_, site_.prologue->gate);
    auto launch = fused(conv, Pattern::gated_data_gradient, summing.sums);
    if (!launch) return std::nullopt;
    op::GateGradient gating;
    gating.dy = gating.gated = conv.x;
    gating.mask = std::exchange(summing.mask, {});
    launch->ops.insert(launch->ops.end(), {conv, gating, summing});
    launch->operands.reads.insert(launch->operands.reads.end(), {conv.y, conv.w});
    launch->operands.writes = {conv.x, summing.sums};

    op::NormDataGradient unmasked =
        op_at<op::NormDataGradient>(graph_, site_.prologue->norm_gradient);
    unmasked.mask = {};
    return Rewrite{{site_.prologue->data_gradient, launch},
                   {site_.prologue->gate, std::nullopt},
                   {site_.prologue->norm_gradient,
                    with_operation(unmasked, KernelLowering{graph_, gpu_.stream()}(unmasked))}};
  }

  /// Returns a launch of the pattern. If the pattern recomputes the preceding ReLU, the launch
  /// already lists that operation and its inputs.
  [[nodiscard]] std::optional<Launch> fused(const op::Convolution& conv, Pattern pattern,
                                            TensorId sums) const {
    const ConvSpec spec = ConvSpec::of(graph_, conv).as(pattern);
    const std::optional<ConvPlan>& plan = gpu_.plan_for(spec);
    if (!plan) return std::nullopt;
    if (pattern == Pattern::forward_with_sums) {
      return conv_launch(gpu_.stream(), spec, *plan, {conv.x, conv.w, conv.y, {}, {}, sums});
    }
    const auto& relu = op_at<op::Activate>(graph_, site_.prologue->activate);
    Launch launch =
        conv_launch(gpu_.stream(), spec, *plan, {conv.x, conv.w, conv.y, relu.norm, relu.x, sums});
    launch.ops = {relu};
    launch.operands.reads = {relu.x, relu.norm};
    return launch;
  }

  GpuBackend& gpu_;
  const Graph& graph_;
  FusionSite site_;
};

/// Runs one site's launches on noise, both on the base path and rewritten.
class Trial {
 public:
  Trial(GpuBackend& gpu, const Graph& graph, const FusionSite& site,
        const std::vector<Launch>& launches)
      : gpu_(gpu), graph_(graph), memory_(gpu), addresses_(graph.tensors().size()) {
    // The first output of each compared operation is written whether or not it is fused.
    std::vector<std::size_t> compared;
    std::vector<std::size_t> others;

    if (const auto& prologue = site.prologue) {
      compared = {prologue->weight_gradient, prologue->gate, prologue->norm_gradient};
      others = {prologue->activate, prologue->data_gradient};
    }
    compared.push_back(site.forward);
    if (site.moments) compared.push_back(*site.moments);
    for (const std::size_t i : compared) results_.push_back(launches[i].operands.writes.front());
    for (const auto* positions : {&compared, &others}) {
      for (const std::size_t i : *positions) base_[i] = launches[i];
    }
    for (const auto& [position, launch] : base_) {
      for (const TensorId id : launch->operands.reads) {
        if (addresses_[id.index] == nullptr) addresses_[id.index] = memory_.noise(graph[id]);
      }
      for (const TensorId id : launch->operands.writes)
        addresses_[id.index] = memory_.zeros(graph[id].bytes());
    }
  }

  /// Returns the name of the fastest rewrite that matches and beats the base path, or "base".
  std::string fastest(const std::map<std::string, Rewrite>& rewrites) {
    const Outcome base = run({});
    std::pair<double, std::string> best{base.seconds, "base"};
    for (const auto& [name, rewrite] : rewrites) {
      Outcome outcome;
      if (!gpu_.run_trial([&, &fused = rewrite] { outcome = run(fused); })) continue;
      if (outcome.seconds < best.first &&
          std::ranges::equal(base.results, outcome.results, agree)) {
        best = {outcome.seconds, name};
      }
    }
    return best.second;
  }

 private:
  struct Outcome {
    double seconds = 0;
    std::vector<std::vector<double>> results;
  };

  Outcome run(const Rewrite& rewrite) {
    Rewrite launches = joined(rewrite, base_);
    std::erase_if(launches, [](const auto& entry) { return !entry.second; });
    Index scratch_bytes = 0;
    for (const auto& [position, launch] : launches)
      scratch_bytes = std::max(scratch_bytes, launch->scratch_bytes);
    const DeviceMemory scratch = gpu_.allocate(scratch_bytes);
    const Addresses at(addresses_);
    std::vector<Kernel> kernels;
    for (const auto& [position, launch] : launches)
      kernels.push_back(launch->bind(at, scratch.get()));

    for (const TensorId id : results_) memory_.fill_with_nan(graph_[id], at[id]);
    // The kernels are captured as in a real step. Otherwise the host's launch overhead would decide
    // for small layers.
    Outcome outcome{gpu_.seconds_of(gpu_.capture(in_sequence(std::move(kernels)))), {}};
    for (const TensorId id : results_)
      outcome.results.push_back(memory_.read_ends(graph_[id], at[id]));
    return outcome;
  }

  GpuBackend& gpu_;
  const Graph& graph_;
  TrialMemory memory_;
  std::vector<std::byte*> addresses_;
  Rewrite base_;
  std::vector<TensorId> results_;
};

/// Returns the name of the rewrite to take, or "base". A trial that fails only costs the fusion.
std::string choose_rewrite(GpuBackend& gpu, const Graph& graph, const FusionSite& site,
                           const std::vector<Launch>& launches,
                           const std::map<std::string, Rewrite>& rewrites) {
  // Without a device to try them on, the rewrite that covers the most operations is taken.
  const auto size = [](const auto& entry) { return entry.second.size(); };
  if (!gpu.can_run()) return std::ranges::max_element(rewrites, {}, size)->first;
  // The cache key lists the candidates, since one that is missing today may exist next time.
  const std::string question =
      fmt::format("fusion{}{} from {} around {}", site.prologue ? " before" : "",
                  site.moments ? " after" : "", fmt::join(std::views::keys(rewrites), "; "),
                  ConvSpec::of(graph, op_at<op::Convolution>(graph, site.forward)).key());
  return gpu.autotuned(question, [&] {
    std::string winner = "base";
    gpu.run_trial([&] { winner = Trial(gpu, graph, site, launches).fastest(rewrites); });
    return winner;
  });
}

}  // namespace

std::vector<FusionSite> find_fusion_sites(const Graph& graph) {
  const Uses uses(graph);
  std::vector<FusionSite> sites;
  for (std::size_t i = 0; i < graph.ops().size(); ++i) {
    if (!uses.is_convolution(i, op::ConvDirection::forward)) continue;
    const auto& conv = op_at<op::Convolution>(graph, i);
    const FusionSite site{i, uses.only<op::ChannelMoments>(uses.readers(conv.y)),
                          find_prologue(graph, uses, conv.x)};
    if (site.moments || site.prologue) sites.push_back(site);
  }
  return sites;
}

void take_fast_path(GpuBackend& gpu, const Graph& graph, std::vector<Launch>& launches) {
  Rewrite chosen;
  for (const FusionSite& site : find_fusion_sites(graph)) {
    const std::map<std::string, Rewrite> rewrites = Rewriter(gpu, graph, site).all();
    if (rewrites.empty()) continue;
    const auto winner = rewrites.find(choose_rewrite(gpu, graph, site, launches, rewrites));
    if (winner != rewrites.end()) chosen.insert(winner->second.begin(), winner->second.end());
  }

  std::vector<Launch> kept;
  for (std::size_t position = 0; position < launches.size(); ++position) {
    const auto replaced = chosen.find(position);
    if (replaced == chosen.end()) {
      kept.push_back(std::move(launches[position]));
    } else if (replaced->second) {
      kept.push_back(*replaced->second);
      // An untried fusion may lose on the real chip, and leave the layer to its base plan.
      if (!gpu.can_run()) kept.back().weakness = launches[position].weakness;
    }
  }
  launches = std::move(kept);
}

}  // namespace residua::cuda
