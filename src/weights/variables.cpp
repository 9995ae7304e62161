#include "weights/variables.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"

namespace residua {

bool is_head(const Network& network, const Variable& variable) {
  return layer_of(variable) == layer_of(network.variables().back());
}

std::vector<Index> pytorch_dimensions(const Variable& variable) {
  const Shape shape = variable.shape;
  if (variable.kind == Variable::Kind::filter) return {shape.n, shape.c, shape.h, shape.w};
  if (variable.kind == Variable::Kind::matrix) return {shape.n, shape.c * shape.h * shape.w};
  return {shape.c};
}

std::vector<float> checked_values(const SafetensorsFile& file, const std::string& name,
                                  const std::vector<Index>& dimensions) {
  const auto entry = file.entries().find(name);
  if (entry == file.entries().end() || entry->second.dimensions != dimensions) {
    fail_data(in_file(file.origin()), "has no {} that fits this network.", name,
              Remedy("Use the network that wrote it."));
  }
  std::vector<float> values = file.values(name);
  if (!all_finite(values)) {
    fail_data(in_file(file.origin()), "{} holds NaN or infinity.", name,
              Remedy("Use weights from a run that did not diverge."));
  }
  return values;
}

void check_weights_fit(const SafetensorsFile& file, const Network& network, std::string_view model,
                       bool but_head) {
  const auto refuse = [&](const std::string& cause) {
    fail_data(in_file(file.origin()), "does not fit the model {}: {}.", model, cause,
              Remedy("Check --model."));
  };
  std::set<std::string_view> wanted;
  for (const Variable& variable : network.variables()) {
    const auto entry = file.entries().find(variable.name);
    if (entry == file.entries().end()) refuse("it lacks " + variable.name);
    if (entry->second.dimensions != pytorch_dimensions(variable) &&
        !(but_head && is_head(network, variable))) {
      refuse(fmt::format("{} has shape {}, not {}", variable.name, entry->second.dimensions,
                         pytorch_dimensions(variable)));
    }
    wanted.insert(variable.name);
  }
  for (const auto& [name, entry] : file.entries()) {
    // A checkpoint serves as weights too, so its extra "state." tensors are allowed.
    if (!wanted.contains(name) && !name.ends_with(".num_batches_tracked") &&
        !name.starts_with("state.")) {
      refuse("the model has no " + name);
    }
  }
}

}  // namespace residua
