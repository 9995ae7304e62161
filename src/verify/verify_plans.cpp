#include "base/error.h"
#include "engine/programs.h"
#include "models/catalog.h"
#include "verify/verify.h"

namespace residua {

VerifyOutcome verify_plans(const Planner& planner, std::optional<Precision> precision) {
  if (precision && !planner.supports(*precision)) {
    fail_usage(for_option("precision", name_of(*precision)), "{} cannot compute in it.",
               planner.device.name, Remedy("Use --precision fp16 or fp32."));
  }
  constexpr Index batch_size = 256;
  VerifyOutcome outcome{planner.device, precision, {}, /*executed=*/false};
  for (const Precision each :
       {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
    if (!planner.supports(each) || precision.value_or(each) != each) continue;
    for (const Model& model : built_in_models()) {
      const Network network(model.architecture, {1, model.image_size, model.image_size, 3},
                            model.classes);
      const Graph graph = build_graphs(network, {{Pass::training}, each, batch_size}).front();
      for (const PlannedWork& work : planner.plan(graph)) {
        if (work.needed) {
          outcome.checks.push_back({"plans missing for " + work.name, work.has_plan ? 0.0 : 1.0});
        } else {
          outcome.fusions.push_back(work);
        }
      }
    }
  }
  return outcome;
}

}  // namespace residua
