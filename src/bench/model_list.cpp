#include "bench/model_list.h"

#include "engine/programs.h"
#include "graph/describe.h"

namespace residua {

std::vector<ListedModel> list_models() {
  std::vector<ListedModel> listed;
  for (const Family& family : model_families()) {
    for (const Model& model : family.models) {
      const Network network(model.architecture, {1, model.image_size, model.image_size, 3},
                            model.classes);
      const double flops = flops_of(build_graphs(network, {{Pass::inference}}).front());
      listed.push_back({family.name, &model, network.parameter_count(), flops / 1e9});
    }
  }
  return listed;
}

}  // namespace residua
