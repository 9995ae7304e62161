// Chooses a convolution's cuDNN plan: the candidates are timed on noise, and the fastest that gives
// correct results is taken and cached by name. The check is needed because cuDNN has shipped wrong
// engines. A layer's plans mostly share one engine and so its faults, which means that they cannot
// check each other. A plain convolution is therefore compared with the host's reference, and a
// fused one with the base path, in fast_path.cpp.
#include "backend/cuda/plan_choice.h"

#include <cmath>

#include "backend/audit/audit.h"
#include "backend/cuda/workbench.h"

namespace residua::cuda {
namespace {

constexpr std::size_t plans_to_time = 8;

// Fused plans never count as weak: cuDNN's fused engines lack the note about tensor cores, and are
// taken only where they beat the base path anyway.
bool is_weak(const ConvSpec& spec, const ConvPlan& plan) {
  return spec.is_large() && !spec.is_fused() && !plan.traits.weakness(spec.precision).empty();
}

std::vector<ConvPlan> strong_plans(GpuBackend& gpu, const ConvSpec& spec, PlanQuery query) {
  query.only_strong = true;
  return gpu.conv_library()(spec, query);
}

/// Returns the library's suggestions. If all are weak, strong plans from further down its list are
/// put first.
std::vector<ConvPlan> candidates(GpuBackend& gpu, const ConvSpec& spec, const PlanQuery& query) {
  std::vector<ConvPlan> plans = gpu.conv_library()(spec, query);
  if (!plans.empty() && std::ranges::all_of(plans, std::bind_front(is_weak, spec))) {
    const std::vector<ConvPlan> strong = strong_plans(gpu, spec, query);
    plans.insert(plans.begin(), strong.begin(), strong.end());
  }
  return plans;
}

/// Runs one problem's plans on noise.
class PlanTrials {
 public:
  PlanTrials(GpuBackend& gpu, const ConvSpec& spec)
      : gpu_(gpu), spec_(spec), tensors_(spec.tensors()), bench_(gpu) {
    for (const auto& [role, tensor] : tensors_) at_[role] = bench_.noise(tensor);
  }

  [[nodiscard]] std::optional<ConvPlan> fastest_correct(const std::vector<ConvPlan>& plans) {
    std::multimap<double, const ConvPlan*> by_seconds;
    for (const ConvPlan& plan : plans) {
      with_kernel(
          plan, [&](const Kernel& kernel) { by_seconds.emplace(gpu_.seconds_of(kernel), &plan); });
    }
    for (const auto& [seconds, plan] : by_seconds) {
      bool correct = false;
      with_kernel(*plan, [&, &traits = plan->traits](const Kernel& kernel) {
        for (const Role role : spec_.results()) bench_.spoil(tensors_.at(role), at_[role]);
        correct = spec_.is_fused() ? gives_numbers(kernel) : matches_reference(kernel, traits);
      });
      if (correct) return *plan;
    }
    return std::nullopt;
  }

 private:
  /// Gives each plan a workspace of its own, so that a plan which does not fit fails alone.
  void with_kernel(const ConvPlan& plan, const std::function<void(const Kernel&)>& use) {
    gpu_.survives([&] {
      const DeviceMemory workspace = gpu_.allocate(plan.workspace_bytes);
      use(plan.bind(at_, workspace.get()));
    });
  }

  bool gives_numbers(const Kernel& kernel) {
    kernel();
    return std::ranges::all_of(spec_.results(), [&](Role role) {
      return std::ranges::all_of(bench_.excerpt(tensors_.at(role), at_[role]),
                                 [](double value) { return std::isfinite(value); });
    });
  }

  bool matches_reference(const Kernel& kernel, const EngineTraits& traits) {
    constexpr Index samples = 128;
    Graph graph(spec_.precision);
    const auto declared = [&](Role role) {
      return graph.transient(tensors_.at(role).shape, tensors_.at(role).type);
    };
    const op::Convolution conv{spec_.direction(), spec_.window,      spec_.groups,
                               declared(Role::x), declared(Role::w), declared(Role::y)};
    const Program program{&graph,
                          Addresses({at_[Role::x], at_[Role::w], at_[Role::y]}),
                          {with_operation(conv, {})},
                          {kernel},
                          {}};
    const Check check = audit_program(gpu_, program, samples).front();
    // Noise cancels more than real data does, so an exact plan gets twice the tolerance. A plan
    // that is known to lose digits gets half, or the audit of the real step might refuse it.
    return check.error <= check.tolerance * (traits.reduced_precision ? 0.5 : 2);
  }

  GpuBackend& gpu_;
  const ConvSpec& spec_;
  std::map<Role, Tensor> tensors_;
  Workbench bench_;
  ConvAddresses at_;
};

std::optional<ConvPlan> choose_by_trial(GpuBackend& gpu, const ConvSpec& spec) {
  std::optional<ConvPlan> chosen;
  for (const PlanQuery& query :
       {PlanQuery{.most = plans_to_time, .checked = true},
        PlanQuery{.most = 3 * plans_to_time, .checked = true, .with_fallbacks = true}}) {
    const std::vector<ConvPlan> plans = candidates(gpu, spec, query);
    if (plans.empty()) break;
    gpu.survives([&] { chosen = PlanTrials(gpu, spec).fastest_correct(plans); });
    if (chosen) break;
  }
  return chosen;
}

std::optional<ConvPlan> first_of(const std::vector<ConvPlan>& plans) {
  return plans.empty() ? std::nullopt : std::optional(plans.front());
}

std::optional<ConvPlan> choose_once_for_each_machine(GpuBackend& gpu, const ConvSpec& spec) {
  std::optional<ConvPlan> plan;
  bool timed = false;
  const std::string name = gpu.autotuned("checked plan for " + spec.key(), [&] {
    timed = true;
    plan = choose_by_trial(gpu, spec);
    return plan ? plan->name : "none";
  });
  if (timed) return plan;
  // If the library no longer knows the cached name, the plan is chosen again.
  plan =
      first_of(gpu.conv_library()(spec, {.checked = true, .name = name, .with_fallbacks = true}));
  return plan ? plan : choose_by_trial(gpu, spec);
}

}  // namespace

std::optional<ConvPlan> choose_plan(GpuBackend& gpu, const ConvSpec& spec) {
  const PlanQuery first{.deterministic = gpu.deterministic(), .checked = !gpu.deterministic()};
  std::optional<ConvPlan> plan = gpu.can_run() && !gpu.deterministic()
                                     ? choose_once_for_each_machine(gpu, spec)
                                     : first_of(candidates(gpu, spec, first));
  // A plan that looks weak but has beaten the strong ones is no cause for concern.
  if (plan && is_weak(spec, *plan) && strong_plans(gpu, spec, first).empty())
    plan->weakness = plan->traits.weakness(spec.precision);
  return plan;
}

}  // namespace residua::cuda
