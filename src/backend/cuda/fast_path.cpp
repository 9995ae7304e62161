// Chooses among the fusions of rewrites.h. For every site, each rewrite of the site's launches runs
// on noise beside the base path. A rewrite is taken only if it is faster and samples of its results
// agree. The audit of the first step then checks what was taken on real data.
#include "backend/cuda/fast_path.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backend/cuda/base_path.h"
#include "backend/cuda/fusion_trial.h"
#include "backend/tuner.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/lists.h"
#include "base/text.h"

namespace residua::cuda {
namespace {

constexpr const char* fusions_variable = "RESIDUA_GPU_FUSIONS";

/// Returns the kinds that the user wants whatever their time, or nothing if timing is to decide.
std::optional<std::vector<Fusion>> wanted_fusions() {
  const std::optional<std::string> text = variable(fusions_variable);
  if (!text) return std::nullopt;
  std::vector<Fusion> kinds;
  for (const std::string_view word : split(*text, ',')) {
    const std::string name = lowercase(trim(word));
    if (name.empty() || name == "none") continue;
    if (name != "all" && !lists(fusion_names, name)) {
      fail_usage("{} names the fusion {}, and there is no such kind.", fusions_variable, name,
                 Remedy("Give all, none, or some of {}, with commas between.",
                        fmt::to_string(fmt::join(fusion_names, ", "))));
    }
    for (std::size_t i = 0; i < fusion_names.size(); ++i) {
      if (name == "all" || name == fusion_names.at(i)) kinds.push_back(static_cast<Fusion>(i));
    }
  }
  return kinds;
}

std::string name_of(const Rewrite& rewrite) {
  std::vector<std::string> names;
  names.reserve(rewrite.kinds.size());
  for (const Fusion kind : rewrite.kinds)
    names.emplace_back(fusion_names.at(static_cast<std::size_t>(kind)));
  return join(names, ", ");
}

/// Calls `choose` with the alternatives for each site in turn. It may change the context's plan.
/// cuDNN's fusions come first, since they save the most.
void for_each_site(const RewriteContext& context, const std::function<void(Rewrites)>& choose) {
  const FusionPlan& regions = context.plan.regions();
  const std::vector<ConvolutionSite> sites = find_convolution_sites(regions);
  for (const ConvolutionSite& site : sites) {
    if (!site.forward) continue;
    Rewrites rewrites = norm_rewrites(context, site);
    std::ranges::move(stem_rewrites(context, site), std::back_inserter(rewrites));
    choose(std::move(rewrites));
  }
  for (const ConvolutionSite& site : sites) choose(stride_rewrites(context, site));
  for (const PoolingSite& site : find_pooling_sites(regions)) choose(pool_rewrites(context, site));
  for (const Rewrite& chain : chain_rewrites(context)) choose({chain});
}

class Chooser {
 public:
  Chooser(GpuBackend& gpu, LaunchPlan& plan) : gpu_(gpu), plan_(plan) {}

  void choose(Rewrites rewrites) {
    std::erase_if(rewrites, [&](const Rewrite& rewrite) { return !is_open(rewrite); });
    if (rewrites.empty()) return;
    // Without a device to try them on, the most fused is taken.
    const std::string name = gpu_.can_run() ? tuned_choice(rewrites) : name_of(rewrites.back());
    const auto winner = std::ranges::find(rewrites, name, name_of);
    if (winner == rewrites.end()) return;
    for (FusedLaunch& fused : winner->launches) {
      // An untried fusion may lose on the real chip, and leave the layer to its base plan.
      if (!gpu_.can_run() && fused.launch.weakness.empty())
        fused.launch.weakness = plan_.launch_of(fused.region.core.front()).weakness;
      plan_.take(fused);
    }
    for (const FusedLaunch& fused : winner->launches) plan_.settle(fused.region);
  }

 private:
  [[nodiscard]] bool is_open(const Rewrite& rewrite) const {
    const auto is_wanted = [&](Fusion kind) { return !wanted_ || lists(*wanted_, kind); };
    const auto is_allowed = [&](const FusedLaunch& fused) { return plan_.allows(fused.region); };
    return std::ranges::all_of(rewrite.kinds, is_wanted) &&
           std::ranges::all_of(rewrite.launches, is_allowed);
  }

  /// Returns the name of the rewrite to take, or "base". A trial that fails only costs the fusion.
  std::string tuned_choice(const Rewrites& rewrites) {
    return gpu_.autotuned(question_about(rewrites), [&] {
      std::string winner = "base";
      gpu_.run_trial([&] { winner = choice_by_trial(rewrites); });
      return winner;
    });
  }

  /// Returns the autotune cache's key. It lists the candidates with their plans, since the next run
  /// may have others, of which a verdict on these says nothing.
  [[nodiscard]] std::string question_about(const Rewrites& rewrites) const {
    const Graph& graph = plan_.graph();
    std::vector<std::string> names;
    for (const Rewrite& rewrite : rewrites) {
      std::string& name = names.emplace_back(name_of(rewrite));
      for (const FusedLaunch& fused : rewrite.launches)
        name += fmt::format(" [{}]", fused.launch.implementation);
    }
    std::vector<std::string> work;
    Index bytes = 0;
    for (const std::size_t position : launches_replaced_by(plan_, rewrites)) {
      work.push_back(describe(graph, plan_.launch_of(position)));
      bytes += bytes_moved(graph, plan_.launch_of(position));
    }
    // The descriptions leave out the batch size, and the bytes stand for it.
    return fmt::format("{} fusion from {} for {} bytes in {} of {}", wanted_ ? "widest" : "fastest",
                       join(names, "; "), bytes, residua::name_of(graph.precision()),
                       join(work, "; "));
  }

  std::string choice_by_trial(const Rewrites& rewrites) {
    FusionTrial trial(gpu_, plan_, rewrites);
    const FusionTrial::Outcome base = trial.run({});
    std::vector<FusionTrial::Outcome> outcomes(rewrites.size());
    std::vector<Contender> contenders{{[&] { return base.seconds; }}};
    for (std::size_t i = 0; i < rewrites.size(); ++i) {
      const auto time = [&, i]() -> std::optional<double> {
        if (!gpu_.run_trial([&] { outcomes[i] = trial.run(rewrites[i]); })) return std::nullopt;
        // Fusions that the user wants rank by how much they fuse, and ahead of the base path.
        return wanted_ ? -1.0 - static_cast<double>(i) : outcomes[i].seconds;
      };
      const auto is_correct = [&, i] {
        const bool agrees = outcomes[i].agrees_with(base);
        if (!agrees && wanted_) warn_of_disagreement(rewrites[i]);
        return agrees;
      };
      contenders.push_back({time, is_correct});
    }
    const std::size_t winner = fastest_correct(contenders).value();
    return winner == 0 ? "base" : name_of(rewrites[winner - 1]);
  }

  void warn_of_disagreement(const Rewrite& rewrite) const {
    gpu_.warn(
        fmt::format("the fusion \"{}\" disagrees with the base path, and is not taken for {}.",
                    name_of(rewrite), describe(plan_.graph(), rewrite.launches.front().launch)));
  }

  GpuBackend& gpu_;
  LaunchPlan& plan_;
  std::optional<std::vector<Fusion>> wanted_ = wanted_fusions();
};

}  // namespace

std::optional<Launch> RewriteContext::convolution(const Region& region, const ConvSpec& spec,
                                                  const Places& places,
                                                  const std::optional<Adapter>& before,
                                                  const std::optional<Adapter>& after) const {
  if (!plan.allows(region)) return std::nullopt;
  const std::optional<ConvPlan> chosen = plan_for(spec);
  if (!chosen) return std::nullopt;
  return conv_launch(on.graph, spec, *chosen, places, before, after);
}

std::vector<ConvSpec> possible_fusions(const Graph& graph) {
  const KernelLowering on{graph, nullptr, 1};
  const LaunchPlan plan = lower_base_path(on, [](const ConvSpec&) { return ConvPlan{}; });
  std::vector<ConvSpec> specs;
  const auto note = [&](const ConvSpec& spec) {
    specs.push_back(spec);
    return ConvPlan{};
  };
  for_each_site({on, plan, note}, [](const Rewrites&) {});
  return specs;
}

void take_fast_path(GpuBackend& gpu, LaunchPlan& plan) {
  Chooser chooser(gpu, plan);
  for_each_site({gpu.kernels_for(plan.graph()), plan, std::bind_front(&GpuBackend::plan_for, &gpu)},
                [&](Rewrites rewrites) { chooser.choose(std::move(rewrites)); });
}

}  // namespace residua::cuda
