#include "train/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "base/random.h"
#include "graph/buffers.h"

namespace residua {
namespace {

bool is_head(const Network& network, const Variable& variable) {
  return layer_of(variable) == layer_of(network.variables().back());
}

// PyTorch keeps a filter's channels before its taps, and we keep them after.
NamedTensor export_variable(Engine& engine, const Variable& variable, std::string_view buffer) {
  const Shape shape = variable.shape;
  std::vector<float> values(shape.elements());
  engine.read(buffer, variable.offset, values);
  return {variable.name, pytorch_dimensions(variable),
          transposed(std::move(values), shape.h * shape.w, shape.c)};
}

void import_variable(Engine& engine, const SafetensorsFile& file, const std::string& name,
                     const Variable& variable, std::string_view buffer) {
  const Shape shape = variable.shape;
  engine.write(buffer, variable.offset,
               transposed(checked_values(file, name, pytorch_dimensions(variable)), shape.c,
                          shape.h * shape.w));
}

float truncated_normal(Random& random) {
  while (true) {
    if (const float value = random.normal(); std::abs(value) <= 2) return value;
  }
}

void draw(const Variable& variable, Random random, std::span<float> values) {
  const auto magnitude = static_cast<float>(variable.magnitude);
  for (float& value : values) {
    value = magnitude;
    if (variable.draw == Variable::Draw::normal) value *= random.normal();
    if (variable.draw == Variable::Draw::truncated_normal) value *= truncated_normal(random);
    if (variable.draw == Variable::Draw::uniform)
      value *= static_cast<float>(random.uniform(-1, 1));
  }
}

}  // namespace

std::vector<Index> pytorch_dimensions(const Variable& variable) {
  const Shape shape = variable.shape;
  if (variable.kind == Variable::Kind::filter) return {shape.n, shape.c, shape.h, shape.w};
  if (variable.kind == Variable::Kind::matrix) return {shape.n, shape.c * shape.h * shape.w};
  return {shape.c};
}

std::vector<float> transposed(std::vector<float> values, Index rows, Index columns) {
  if (rows == 1 || columns == 1) return values;
  std::vector<float> result(values.size());
  for (Index start = 0; start < std::ssize(values); start += rows * columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        result[start + column * rows + row] = values[start + row * columns + column];
      }
    }
  }
  return result;
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::vector<float> checked_values(const SafetensorsFile& file, const std::string& name,
                                  const std::vector<Index>& dimensions) {
  const auto entry = file.entries().find(name);
  if (entry == file.entries().end() || entry->second.dimensions != dimensions) {
    fail_data("{}: has no {} that fits this network. Use the network that wrote it.", file.origin(),
              name);
  }
  std::vector<float> values = file.values(name);
  if (!all_finite(values)) {
    fail_data("{}: {} holds NaN or infinity. Use weights from a run that did not diverge.",
              file.origin(), name);
  }
  return values;
}

void initialize_weights(Engine& engine, std::uint64_t seed) {
  std::vector<float> values;
  std::uint64_t position = 0;
  for (const Variable& variable : engine.network().variables()) {
    values.resize(variable.shape.elements());
    const Index per_output = variable.shape.elements() / variable.shape.n;
    parallel_for(variable.shape.n, [&](Range outputs) {
      for (Index output = outputs.begin; output < outputs.end; ++output) {
        draw(variable, Random(seed, Purpose::weights, position, output),
             std::span(values).subspan(output * per_output, per_output));
      }
    });
    engine.write(home_of(variable), variable.offset, values);
    ++position;
  }
}

void check_weights_fit(const SafetensorsFile& file, const Network& network, std::string_view model,
                       bool but_head) {
  const auto refuse = [&](const std::string& cause) {
    fail_data("{}: does not fit the model {}: {}. Check --model.", file.origin(), model, cause);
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
    // A checkpoint serves as weights too.
    if (!wanted.contains(name) && !name.ends_with(".num_batches_tracked") &&
        !name.starts_with("state.")) {
      refuse("the model has no " + name);
    }
  }
}

void load_weights(Engine& engine, const SafetensorsFile& file, bool but_head) {
  for (const Variable& variable : engine.network().variables()) {
    if (but_head && is_head(engine.network(), variable)) continue;
    import_variable(engine, file, variable.name, variable, home_of(variable));
  }
}

std::vector<NamedTensor> export_trained(Engine& engine, std::string_view buffer) {
  std::vector<NamedTensor> tensors;
  for (const Variable& variable : engine.network().variables()) {
    if (variable.learns()) tensors.push_back(export_variable(engine, variable, buffer));
  }
  return tensors;
}

void import_trained(Engine& engine, const SafetensorsFile& file, const std::string& prefix,
                    std::string_view buffer) {
  for (const Variable& variable : engine.network().variables()) {
    if (variable.learns()) import_variable(engine, file, prefix + variable.name, variable, buffer);
  }
}

std::vector<NamedTensor> export_weights(Engine& engine, bool averaged) {
  std::vector<NamedTensor> tensors;
  for (const Variable& variable : engine.network().variables()) {
    tensors.push_back(export_variable(engine, variable, home_of(variable, averaged)));
  }
  return tensors;
}

void import_averages(Engine& engine, const SafetensorsFile& file, const std::string& prefix) {
  for (const Variable& variable : engine.network().variables()) {
    import_variable(engine, file, prefix + variable.name, variable,
                    home_of(variable, /*averaged=*/true));
  }
}

void refuse_to_save_divergence(const std::vector<NamedTensor>& tensors,
                               const std::filesystem::path& path) {
  for (const NamedTensor& tensor : tensors) {
    if (all_finite(tensor.values)) continue;
    fail("training diverged: {} is not finite, so {} was not written. Lower --lr.", tensor.name,
         path.string());
  }
}

void save_weights(Engine& engine, const ModelCard& card, const std::filesystem::path& path) {
  const std::vector<NamedTensor> tensors =
      export_weights(engine, engine.has(buffer::average_parameters));
  refuse_to_save_divergence(tensors, path);
  write_safetensors(path, tensors, card_as_metadata(card));
}

}  // namespace residua
