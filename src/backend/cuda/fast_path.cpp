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
#include "backend/tuner.h"
#include "graph/fusion/matcher.h"

namespace residua::cuda {
namespace {

template <class Operation>
const Operation& op_at(const Graph& graph, std::size_t position) {
  return std::get<Operation>(graph.ops()[position]);
}

/// The parts of a ConvolutionSite that cuDNN has patterns for.
struct FusionSite {
  /// A batch norm and ReLU that feed only this convolution, and the backward operations of both.
  struct Prologue {
    std::size_t activate, weight_gradient, data_gradient, gate, norm_gradient;
  };

  std::size_t forward;
  std::optional<std::size_t> moments;
  std::optional<Prologue> prologue;
};

std::optional<FusionSite::Prologue> accepted_prologue(const Uses& uses,
                                                      const ConvolutionSite& site) {
  if (!site.activation_before || !site.gate) return std::nullopt;
  const op::Activate& relu = *uses.get<op::Activate>(*site.activation_before);
  if (!relu.norm || relu.residual || !relu.mask || uses.readers(relu.y).size() != 2)
    return std::nullopt;
  // The data gradient will be stored gated, so only what gates it by the same mask may read it.
  const Uses::Positions& readers = uses.readers(uses.get<op::Convolution>(*site.data_gradient)->x);
  if (readers != uses.readers(relu.mask) || readers.size() != 2) return std::nullopt;
  return FusionSite::Prologue{*site.activation_before, *site.weight_gradient, *site.data_gradient,
                              *site.gate, readers.back()};
}

std::vector<FusionSite> accepted_sites(const FusionPlan& plan) {
  std::vector<FusionSite> sites;
  // cuDNN has precompiled engines for the fused patterns only in fp16.
  if (plan.graph().precision() != Precision::fp16) return sites;
  for (const ConvolutionSite& site : find_convolution_sites(plan)) {
    const auto prologue = accepted_prologue(plan.uses(), site);
    if (site.moments || prologue) sites.push_back({*site.forward, site.moments, prologue});
  }
  return sites;
}

struct FusedLaunch {
  Region region;
  Launch launch;
};

using Rewrite = std::vector<FusedLaunch>;

Rewrite joined(Rewrite a, const Rewrite& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// Puts the rewrite's launches at their positions, and removes the launches that they replace.
void apply_rewrite(const Rewrite& rewrite, std::map<std::size_t, Launch>& launches) {
  for (const auto& [region, launch] : rewrite) {
    for (const std::size_t member : region.members()) launches.erase(member);
    launches[region.position()] = launch;
  }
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
    if (normed && weights) rewrites["normed"] = joined(joined(*normed, *weights), *gated);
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
    Region region{.core = {site_.forward}, .after = site_.moments};
    if (pattern == Pattern::forward_with_sums) {
      launch->operands.reads.push_back(conv.x);
    } else {
      region.before = {site_.prologue->activate};
    }
    launch->operands.writes = {conv.y, moments.sums};
    return Rewrite{{region, *launch}};
  }

  [[nodiscard]] std::optional<Rewrite> normed_weight_gradient() const {
    const auto& conv = op_at<op::Convolution>(graph_, site_.prologue->weight_gradient);
    auto launch = fused(conv, Pattern::normed_weight_gradient, {});
    if (!launch) return std::nullopt;
    launch->ops.emplace_back(conv);
    launch->operands.reads.push_back(conv.y);
    launch->operands.writes = {conv.w};
    return Rewrite{
        {{.core = {site_.prologue->weight_gradient}, .recomputed = site_.prologue->activate},
         *launch}};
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
    const Region region{.core = {site_.prologue->data_gradient},
                        .after = site_.prologue->gate,
                        .recomputed = site_.prologue->activate};
    return Rewrite{{region, *launch},
                   {{.core = {site_.prologue->norm_gradient}},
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
      for (const TensorId id : launch.operands.reads) {
        if (addresses_[id.index] == nullptr) addresses_[id.index] = memory_.noise(graph[id]);
      }
      for (const TensorId id : launch.operands.writes)
        addresses_[id.index] = memory_.zeros(graph[id].bytes());
    }
  }

  /// Returns the name of the fastest rewrite that matches and beats the base path, or "base".
  std::string fastest(const std::map<std::string, Rewrite>& rewrites) {
    const Outcome base = run({});
    std::vector<Contender> contenders{{[&] { return base.seconds; }}};
    std::map<std::string, Outcome> outcomes;
    for (const auto& entry : rewrites) {
      Outcome& outcome = outcomes[entry.first];
      const auto time = [&] {
        const bool ran = gpu_.run_trial([&] { outcome = run(entry.second); });
        return ran ? std::optional(outcome.seconds) : std::nullopt;
      };
      contenders.push_back(
          {time, [&] { return std::ranges::equal(base.results, outcome.results, agree); }});
    }
    const auto winner = static_cast<Index>(fastest_correct(contenders).value());
    return winner == 0 ? "base" : std::next(rewrites.begin(), winner - 1)->first;
  }

 private:
  struct Outcome {
    double seconds = 0;
    std::vector<std::vector<double>> results;
  };

  Outcome run(const Rewrite& rewrite) {
    std::map<std::size_t, Launch> launches = base_;
    apply_rewrite(rewrite, launches);
    Index scratch_bytes = 0;
    for (const auto& [position, launch] : launches)
      scratch_bytes = std::max(scratch_bytes, launch.scratch_bytes);
    const DeviceMemory scratch = gpu_.allocate(scratch_bytes);
    const Addresses at(addresses_);
    std::vector<Kernel> kernels;
    kernels.reserve(launches.size());
    for (const auto& [position, launch] : launches)
      kernels.push_back(launch.bind(at, scratch.get()));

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
  std::map<std::size_t, Launch> base_;
  std::vector<TensorId> results_;
};

/// Returns the name of the rewrite to take, or "base". A trial that fails only costs the fusion.
std::string choose_rewrite(GpuBackend& gpu, const Graph& graph, const FusionSite& site,
                           const std::vector<Launch>& launches,
                           const std::map<std::string, Rewrite>& rewrites) {
  // Without a device to try them on, the rewrite with the most fused launches is taken.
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

std::vector<ConvSpec> possible_fusions(const Graph& graph) {
  std::vector<ConvSpec> specs;
  for (const FusionSite& site : accepted_sites(FusionPlan(graph))) {
    const ConvSpec spec = ConvSpec::of(graph, op_at<op::Convolution>(graph, site.forward));
    if (site.moments) specs.push_back(spec.as(Pattern::forward_with_sums));
    if (!site.prologue) continue;
    for (const Pattern pattern : {Pattern::normed_forward_with_sums,
                                  Pattern::normed_weight_gradient, Pattern::gated_data_gradient})
      specs.push_back(spec.as(pattern));
  }
  return specs;
}

void take_fast_path(GpuBackend& gpu, const Graph& graph, std::vector<Launch>& launches) {
  FusionPlan plan(graph);
  std::map<std::size_t, Launch> fused;
  for (const FusionSite& site : accepted_sites(plan)) {
    std::map<std::string, Rewrite> rewrites = Rewriter(gpu, graph, site).all();
    std::erase_if(rewrites, [&](const auto& entry) {
      return !std::ranges::all_of(entry.second,
                                  [&](const FusedLaunch& one) { return plan.allows(one.region); });
    });
    if (rewrites.empty()) continue;
    const auto winner = rewrites.find(choose_rewrite(gpu, graph, site, launches, rewrites));
    if (winner == rewrites.end()) continue;
    for (const FusedLaunch& one : winner->second) plan.add(one.region);
    apply_rewrite(winner->second, fused);
  }

  std::vector<Launch> kept;
  for (std::size_t position = 0; position < launches.size(); ++position) {
    if (fused.contains(position)) {
      kept.push_back(fused.at(position));
      // An untried fusion may lose on the real chip, and leave the layer to its base plan.
      if (!gpu.can_run()) kept.back().weakness = launches[position].weakness;
    } else if (plan.at(position) != nullptr) {
      kept.push_back(std::move(launches[position]));
    }
  }
  launches = std::move(kept);
}

}  // namespace residua::cuda
