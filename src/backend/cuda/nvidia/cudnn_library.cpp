// Finds execution plans through cuDNN's backend graph API. The heuristics rank engine
// configurations for a pattern's operation graph. Those that lose too many digits or do not suit
// the query are dropped, and the rest are built in order until there are enough plans.
#include "backend/cuda/nvidia/cudnn_library.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace residua::cuda {
namespace {

/// The GPU for which plans are built: either that of `handle`, or a `described` one.
struct Target {
  Index gpu_bytes = 0;
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> described;
  Warn on_failure = [](const std::string& /*reason*/) {};
};

struct Suggestion {
  std::string name;
  Descriptor configuration;
  bool compiles_at_run_time;
  EngineTraits traits;
};

std::int64_t engine_index(const Descriptor& engine) {
  return engine.get<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0);
}

/// Returns nothing for an engine that is too imprecise or that the query rules out.
std::optional<EngineTraits> traits_if_acceptable(const Descriptor& engine, const ConvSpec& spec,
                                                 const PlanQuery& query) {
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::ranges::count(notes, note) > 0;
  };
  // Each plain convolution's engine 0 is the general one that cuDNN falls back on.
  const EngineTraits traits{
      .fallback = !spec.is_fused() && engine_index(engine) == 0,
      .tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
      .reduced_precision = has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)};
  // These methods lose more digits than `verify` allows. On tensor cores, fp32 would mean tf32.
  const bool imprecise =
      std::ranges::any_of(
          std::array{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_FFT,
                     CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                     CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13},
          has) ||
      (spec.precision == Precision::fp32 && traits.tensor_cores);
  // Only a large plain convolution is both worth the risk and compared with the reference.
  const bool may_lose_digits = query.checked && spec.is_large() && !spec.is_fused();
  if (imprecise || (traits.reduced_precision && !may_lose_digits) ||
      (query.deterministic && has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) ||
      (query.only_strong && !traits.weakness(spec.precision).empty())) {
    return std::nullopt;
  }
  return traits;
}

std::vector<Suggestion> suggestions(const Target& target, const Descriptor& graph,
                                    const ConvSpec& spec, cudnnBackendHeurMode_t mode,
                                    const PlanQuery& query) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
  if (target.described) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.described);
#endif
  std::vector<Suggestion> found;
  if (!heuristics.try_finalize()) return found;
  int rank = 0;
  for (const Descriptor& configuration : heuristics.get_descriptors(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
    ++rank;
    const Descriptor engine =
        configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
            .at(0);
    const std::optional<EngineTraits> traits = traits_if_acceptable(engine, spec, query);
    if (!traits) continue;
    const auto behaviour = engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                  CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    found.push_back({fmt::format("cuDNN engine {}, {} {}", engine_index(engine),
                                 mode == CUDNN_HEUR_MODE_A ? "suggestion" : "fallback", rank),
                     configuration,
                     std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0,
                     *traits});
  }
  return found;
}

Kernel bind_plan(cudnnHandle_t handle, const Descriptor& plan, const ConvAddresses& at,
                 std::byte* workspace) {
  require(handle != nullptr, "a plan that runs has a device");
  std::vector<std::int64_t> uids;
  std::vector<void*> pointers;
  for (const auto& [role, address] : at) {
    uids.push_back(uid_of(role));
    pointers.push_back(address);
  }
  const Descriptor operands =
      Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(workspace))
          .finalize();
  return [=] {
    check(cudnnBackendExecute(handle, plan.raw(), operands.raw()), "running a convolution");
  };
}

std::optional<ConvPlan> build_plan(const Target& target, const Suggestion& suggestion) try {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, target.handle);
#if CUDNN_VERSION >= 90800
  if (target.described) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.described);
#endif
  if (!plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, suggestion.configuration).try_finalize()) {
    return std::nullopt;
  }
  return ConvPlan{suggestion.name,
                  plan.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0),
                  [handle = target.handle, plan](const ConvAddresses& at, std::byte* workspace) {
                    return bind_plan(handle, plan, at, workspace);
                  },
                  suggestion.traits};
} catch (const Unsupported&) {
  return std::nullopt;
} catch (const Error& error) {
  target.on_failure(error.what());
  return std::nullopt;
}

/// Builds the plans that the query asks for. If every plan exceeds the workspace limit, the result
/// is the one that needs the least.
std::vector<ConvPlan> build_plans(const Target& target, const Descriptor& graph,
                                  const ConvSpec& spec, const PlanQuery& query) {
  std::vector<ConvPlan> plans;
  std::vector<ConvPlan> oversized;
  const auto consider = [&](const Suggestion& suggestion) {
    if (plans.size() >= query.max_plans || query.name.value_or(suggestion.name) != suggestion.name)
      return;
    if (const auto plan = build_plan(target, suggestion)) {
      const bool fits = plan->workspace_bytes <= spec.workspace_limit(target.gpu_bytes);
      (fits ? plans : oversized).push_back(*plan);
    }
  };
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (plans.size() >= query.max_plans || (!plans.empty() && !query.with_fallbacks)) break;
    const auto suggested = suggestions(target, graph, spec, mode, query);
    for (const Suggestion& suggestion : suggested) {
      if (!suggestion.compiles_at_run_time) consider(suggestion);
    }
    // An engine that compiles at run time takes seconds to build. One is built only if there is no
    // other plan, and never for a fusion.
    for (const Suggestion& suggestion : suggested) {
      if (suggestion.compiles_at_run_time && !spec.is_fused() && plans.empty())
        consider(suggestion);
    }
  }
  if (!plans.empty() || oversized.empty()) return plans;
  return {std::ranges::min(oversized, {}, &ConvPlan::workspace_bytes)};
}

std::vector<ConvPlan> find_plans(const Target& target, const ConvSpec& spec,
                                 const PlanQuery& query) try {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, cudnn_operations(spec));
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, target.handle);
  if (!graph.try_finalize()) return {};

  return build_plans(target, graph, spec, query);
} catch (const Error& error) {
  // A step can do without any fusion.
  if (!spec.is_fused()) throw;
  target.on_failure(error.what());
  return {};
}

}  // namespace

ConvLibrary cudnn_library(cudnnHandle_t handle, Index gpu_bytes, Warn on_failure) {
  return std::bind_front(find_plans,
                         Target{gpu_bytes, handle, std::nullopt, std::move(on_failure)});
}

ConvLibrary cudnn_library_without_device([[maybe_unused]] const std::string& description,
                                         [[maybe_unused]] Index gpu_bytes) {
#if CUDNN_VERSION >= 90800
  if (cudnnGetVersion() >= 90800) {
    const std::vector<char> text(description.c_str(), description.c_str() + description.size() + 1);
    return std::bind_front(find_plans,
                           Target{gpu_bytes, nullptr,
                                  Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, text)
                                      .finalize()});
  }
#endif
  fail("planning without a device needs cuDNN 9.8 or later, both to build and to run.");
}

}  // namespace residua::cuda
