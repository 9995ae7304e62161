#include "backend/reference/reference_backend.h"

#include "backend/host_backend.h"
#include "backend/reference/definer.h"
#include "backend/registry.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua {
namespace {

/// Every element is computed before any is stored, since an output may overwrite an input.
void evaluate(const Graph& graph, const reference::Definitions& definitions,
              const std::vector<std::byte*>& outputs) {
  std::vector<std::vector<double>> results;
  for (const reference::Definition& definition : definitions) {
    std::vector<double>& values = results.emplace_back(graph[definition.output].shape.elements());
    parallel_for(std::ssize(values), [&](Range range) {
      for (Index i = range.begin; i < range.end; ++i) values[i] = definition.element(i);
    });
  }
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const DType type = graph[definitions[output].output].type;
    for (Index i = 0; i < std::ssize(results[output]); ++i) {
      store_element(type, outputs[output], i, results[output][i]);
    }
  }
}

Kernel bind_definitions(const Graph& graph, const Op& operation, const Addresses& addresses) {
  const reference::Definitions definitions = reference::define(
      graph, operation, [&](TensorId id) { return reference::Source{addresses[id]}; });
  std::vector<std::byte*> outputs;
  outputs.reserve(definitions.size());
  for (const auto& definition : definitions) outputs.push_back(addresses[definition.output]);
  return [&graph, definitions, outputs] { evaluate(graph, definitions, outputs); };
}

class ReferenceBackend final : public HostBackend {
 public:
  [[nodiscard]] DeviceInfo info() const override {
    return {"reference", cpu_model_name(), thread_count(), {}};
  }

  [[nodiscard]] bool supports(Precision /*precision*/) const override { return true; }

  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    return lower_each(graph, [&](const Op& operation) {
      if (is_collective(operation)) return lower_collective(graph, operation);
      Launch launch;
      launch.implementation = "reference";
      launch.bind = [&graph, &operation](const Addresses& addresses, std::byte* /*scratch*/) {
        return bind_definitions(graph, operation, addresses);
      };
      return launch;
    });
  }
};

const bool reference_registered =
    register_backend({.name = "reference", .open = [](const DeviceRequest& /*request*/) {
                        return make_reference_backend();
                      }});

}  // namespace

reference::Definitions reference::define(const Graph& graph, const Op& operation,
                                         const Locator& locate) {
  return visit_local(Definer{graph, locate}, operation);
}

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace residua
