#include "backend/cuda/plan_choice.h"

#include "backend/cuda/workbench.h"
#include "residua/error.h"

namespace residua::cuda {
namespace {

constexpr std::size_t plans_to_time = 8;

struct Attempt {
  ConvPlan plan;
  double seconds;
  std::vector<std::vector<double>> results;
};

std::vector<Attempt> try_plans(GpuBackend& gpu, const ConvSpec& spec,
                               const std::vector<ConvPlan>& plans) {
  Workbench bench(gpu);
  const std::map<Role, Tensor> tensors = spec.tensors();
  ConvAddresses at;
  for (const auto& [role, tensor] : tensors) at[role] = bench.noise(tensor);
  std::byte* workspace =
      bench.blank(std::ranges::max(plans, {}, &ConvPlan::workspace_bytes).workspace_bytes);

  std::vector<Attempt> attempts;
  for (const ConvPlan& plan : plans) {
    for (const Role role : spec.results()) bench.spoil(tensors.at(role), at[role]);
    try {
      attempts.push_back({plan, gpu.seconds_of(plan.bind(at, workspace)), {}});
    } catch (const Error&) {
      gpu.synchronize();  // A plan may build and still refuse to run; a broken device throws again.
      continue;
    }
    for (const Role role : spec.results()) {
      attempts.back().results.push_back(bench.excerpt(tensors.at(role), at[role]));
    }
  }
  return attempts;
}

bool same_results(const Attempt& a, const Attempt& b) {
  return std::ranges::equal(a.results, b.results, agree);
}

std::optional<ConvPlan> fastest_confirmed(GpuBackend& gpu, const ConvSpec& spec) {
  for (const PlanQuery& query : {PlanQuery{.most = plans_to_time},
                                 PlanQuery{.most = 3 * plans_to_time, .with_fallbacks = true}}) {
    const std::vector<ConvPlan> plans = gpu.conv_library()(spec, query);
    if (plans.empty()) break;
    std::vector<Attempt> attempts = try_plans(gpu, spec, plans);
    // Only one that gave NaN disagrees with itself, and it has no vote.
    std::erase_if(attempts, [](const Attempt& attempt) { return !same_results(attempt, attempt); });
    std::ranges::sort(attempts, {}, &Attempt::seconds);
    for (const Attempt& attempt : attempts) {
      const auto agreeing = std::ranges::count_if(
          attempts, [&](const Attempt& other) { return same_results(attempt, other); });
      if (agreeing > std::ssize(attempts) / 2) return attempt.plan;
    }
  }
  return std::nullopt;
}

std::optional<ConvPlan> first_of(const std::vector<ConvPlan>& plans) {
  return plans.empty() ? std::nullopt : std::optional(plans.front());
}

}  // namespace

std::optional<ConvPlan> choose_plan(GpuBackend& gpu, const ConvSpec& spec) {
  if (gpu.deterministic()) return first_of(gpu.conv_library()(spec, {.deterministic = true}));
  std::optional<ConvPlan> plan;
  bool timed = false;
  const std::string name = gpu.remembered("plan for " + spec.key(), [&] {
    timed = true;
    plan = fastest_confirmed(gpu, spec);
    return plan ? plan->name : "none";
  });
  if (timed) return plan;
  // A name that the library does not know only costs the time to choose again.
  plan = first_of(gpu.conv_library()(spec, {.name = name, .with_fallbacks = true}));
  return plan ? plan : fastest_confirmed(gpu, spec);
}

}  // namespace residua::cuda
