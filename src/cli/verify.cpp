#include "cli/command.h"
#include "engine/device.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {
namespace {

VerifyOutcome verify(const Request& request, const EventSink& sink) {
  const DeviceSettings asked = settings_of(request).device;
  if (asked.plan_for.empty()) {
    const RankDevice device = open_rank_device(request, World::alone(), sink);
    return verify_device(*device.backend, device.choice.precision);
  }
  // With no precision given, plans are sought in each that the chip has.
  std::optional<Precision> precision;
  if (request.has("precision")) precision = asked.precision;
  if (request.is_auto("precision"))
    precision = open_rank_device(request, World::alone(), sink).choice.precision;
  return verify_plans(planning_backend(asked.kind).planner(asked.plan_for), precision);
}

}  // namespace

int verify_command(const Invocation& invocation) {
  Output output(invocation.request);
  const VerifyOutcome outcome = verify(invocation.request, output.console().sink());
  output.finish(verify_summary(outcome), verify_json(outcome));
  return exit_code_for(verdict_of(outcome.checks));
}

}  // namespace residua::cli
