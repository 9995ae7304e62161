#include "backend/backend.h"

namespace residua {

std::vector<Launch> lower_each(const Graph& graph,
                               const std::function<Launch(const Op&)>& lower_one) {
  std::vector<Launch> launches;
  for (const Op& operation : graph.ops()) {
    Launch launch = lower_one(operation);
    launch.op = launches.size();
    launch.operands = operands_of(operation);
    launches.push_back(std::move(launch));
  }
  return launches;
}

}  // namespace residua
