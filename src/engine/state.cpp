#include "engine/state.h"

#include <algorithm>
#include <cmath>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/random.h"
#include "graph/buffers.h"

namespace residua {
namespace {

// PyTorch keeps a filter's channels before its taps, and we keep them after.
NamedTensor export_variable(Engine& engine, const Variable& variable, std::string_view buffer) {
  const Shape shape = variable.shape;
  std::vector<float> values(shape.elements());
  engine.read(buffer, variable.offset, values);
  return {variable.name, pytorch_dimensions(variable),
          transposed(std::move(values), shape.h * shape.w, shape.c)};
}

void write_variable(Engine& engine, const Variable& variable, std::vector<float> values,
                    std::string_view buffer) {
  engine.write(buffer, variable.offset,
               transposed(std::move(values), variable.shape.c, variable.shape.area()));
}

void import_variable(Engine& engine, const SafetensorsFile& file, const std::string& name,
                     const Variable& variable, std::string_view buffer) {
  write_variable(engine, variable, checked_values(file, name, pytorch_dimensions(variable)),
                 buffer);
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
    engine.write(buffer_of(variable), variable.offset, values);
    ++position;
  }
}

void load_weights(Engine& engine, const SafetensorsFile& file, bool but_head) {
  for (const Variable& variable : engine.network().variables()) {
    if (but_head && variable.in_head) continue;
    write_variable(engine, variable, values_for(file, engine.network(), variable),
                   buffer_of(variable));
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
    tensors.push_back(export_variable(engine, variable, buffer_of(variable, averaged)));
  }
  return tensors;
}

void import_averages(Engine& engine, const SafetensorsFile& file, const std::string& prefix) {
  for (const Variable& variable : engine.network().variables()) {
    import_variable(engine, file, prefix + variable.name, variable,
                    buffer_of(variable, /*averaged=*/true));
  }
}

void refuse_to_save_divergence(const std::vector<NamedTensor>& tensors,
                               const std::filesystem::path& path) {
  for (const NamedTensor& tensor : tensors) {
    if (all_finite(tensor.values)) continue;
    fail("training diverged: {} is not finite, so {} was not written.", tensor.name, path.string(),
         Remedy("Lower --lr."));
  }
}

void save_weights(Engine& engine, const ModelCard& card, const std::filesystem::path& path) {
  const std::vector<NamedTensor> tensors =
      export_weights(engine, engine.has(buffer::average_parameters));
  refuse_to_save_divergence(tensors, path);
  write_safetensors(path, tensors, card_as_metadata(card));
}

void broadcast_state(Engine& engine) {
  World& world = engine.world();
  if (world.size() == 1) return;
  for (const std::string_view name : engine.state_buffers()) {
    std::string bytes = engine.runtime().contents(name);
    if (bytes.empty()) continue;
    world.broadcast(std::as_writable_bytes(std::span(bytes)));
    engine.runtime().upload(name, 0, bytes.data(), std::ssize(bytes));
  }
}

std::uint32_t weights_checksum(Engine& engine) {
  return crc32c(engine.runtime().contents(buffer::parameters),
                crc32c(engine.runtime().contents(buffer::statistics)));
}

bool ranks_hold_the_same_weights(Engine& engine) {
  World& world = engine.world();
  if (engine.spec().parallel.ranks == 1) return true;
  const std::vector<std::string> checksums = world.gather(bytes_of(weights_checksum(engine)));
  return std::ranges::count(checksums, checksums.front()) == world.size();
}

}  // namespace residua
