#include "weights/variables.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "weights/model_card.h"

namespace residua {
namespace {

/// Returns the shape that the file must have a variable in.
std::vector<Index> stored_dimensions(const SafetensorsFile& file, const Network& network,
                                     const Variable& variable) {
  std::vector<Index> dimensions = pytorch_dimensions(variable);
  const auto entry = file.entries().find(variable.name);
  if (entry == file.entries().end() || entry->second.dimensions == dimensions) return dimensions;
  const bool reads_image = std::ranges::any_of(network.nodes(), [&](const Node& node) {
    const auto* conv = std::get_if<layer::Conv>(&node.layer);
    return conv != nullptr && conv->groups == 1 && node.inputs.front() == 0 &&
           network.variables()[conv->weight].name == variable.name;
  });
  // The part of a network after a cut has no node for the stem. Its file was checked on the whole.
  const bool is_cut = std::holds_alternative<layer::Features>(network.nodes().front().layer);
  if (!(reads_image || is_cut) || variable.kind != Variable::Kind::filter) return dimensions;
  if (const Index channels = read_card(file).preprocessing.channels; is_grey_or_rgb(channels))
    dimensions[1] = channels;
  return dimensions;
}

}  // namespace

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

std::vector<float> values_for(const SafetensorsFile& file, const Network& network,
                              const Variable& variable) {
  const std::vector<Index> dimensions = stored_dimensions(file, network, variable);
  std::vector<float> stored = checked_values(file, variable.name, dimensions);
  if (dimensions == pytorch_dimensions(variable)) return stored;
  const Index from = dimensions[1];
  const Index to = variable.shape.c;
  const Index taps = variable.shape.area();
  const float scale = to == 1 ? 1 : static_cast<float>(from) / static_cast<float>(to);
  std::vector<float> adapted(variable.shape.elements());
  for (Index output = 0; output < variable.shape.n; ++output) {
    for (Index c = 0; c < (to == 1 ? from : to); ++c) {
      for (Index tap = 0; tap < taps; ++tap) {
        adapted[(output * to + c % to) * taps + tap] +=
            scale * stored[(output * from + c % from) * taps + tap];
      }
    }
  }
  return adapted;
}

std::optional<std::string> misfit_of(const SafetensorsFile& file, const Network& network,
                                     bool but_head) {
  const auto stage_of = [](std::string_view name) { return name.substr(0, name.find('.')); };
  const std::string head = layer_of(network.variables().back()) + ".";
  std::set<std::string_view> wanted;
  std::set<std::string_view> body;
  for (const Variable& variable : network.variables()) {
    wanted.insert(variable.name);
    if (but_head && variable.in_head) continue;
    body.insert(stage_of(variable.name));
    const auto entry = file.entries().find(variable.name);
    if (entry == file.entries().end()) return "it lacks " + variable.name;
    if (entry->second.dimensions != stored_dimensions(file, network, variable)) {
      return fmt::format("{} has shape {}, not {}", variable.name, entry->second.dimensions,
                         pytorch_dimensions(variable));
    }
  }
  for (const auto& [name, entry] : file.entries()) {
    // Another library's head may have any name, but a further stage is no head.
    const bool is_outside_body = !body.contains(stage_of(name)) && !name.starts_with("layer");
    const bool is_replaced =
        but_head && file.is_translated() && (is_outside_body || name.starts_with(head));
    // A checkpoint serves as weights too, so its extra "state." tensors are allowed.
    if (!wanted.contains(name) && !is_replaced && !name.ends_with(".num_batches_tracked") &&
        !name.starts_with("state."))
      return "the model has no " + name;
  }
  return std::nullopt;
}

}  // namespace residua
