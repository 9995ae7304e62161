#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {

int models_command(const Invocation& invocation) {
  Output output(invocation.request);
  const std::vector<ListedModel> models = list_models();
  output.finish(models_summary(models), models_json(models));
  return 0;
}

}  // namespace residua::cli
