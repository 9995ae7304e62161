#include "bench/audit.h"

#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <numeric>
#include <set>

#include "backend/reference/definitions.h"
#include "base/parallel.h"
#include "base/random.h"

namespace residua {
namespace {

/// Lets the host read tensors as they are now, copying them only from a separate device.
class HostAccess {
 public:
  HostAccess(Backend& backend, const Program& program) : backend_(backend), program_(program) {}

  const void* locate(TensorId id) {
    return backend_.shares_host_memory() && !copies_.contains(id) ? program_.addresses[id]
                                                                  : copy(id);
  }

  /// From now on the tensor is read as it is now.
  const void* copy(TensorId id) {
    const Index bytes = (*program_.graph)[id].bytes();
    const auto [entry, is_new] = copies_.try_emplace(id, bytes);
    if (is_new) backend_.download(entry->second.data(), program_.addresses[id], bytes);
    return entry->second.data();
  }

 private:
  Backend& backend_;
  const Program& program_;
  std::map<TensorId, std::vector<std::byte>> copies_;
};

struct Expectation {
  TensorId output;
  const Op* operation;
  std::vector<Index> positions;
  std::vector<double> values;
};

std::vector<Index> choose_positions(Index count, std::optional<Index> samples, Random& random) {
  std::vector<Index> positions(std::min(count, samples.value_or(count)));
  std::iota(positions.begin(), positions.end(), 0);
  if (std::ssize(positions) < count) {
    for (Index& position : positions) position = random.below(count);
    // The ends, where tails and padding go wrong.
    positions.front() = 0;
    positions.back() = count - 1;
  }
  return positions;
}

/// A sum over every pixel of the batch is costly to sample.
std::optional<Index> affordable(std::optional<Index> samples, const Op& operation, Shape input,
                                Shape output) {
  constexpr Index terms = Index{1} << 21;
  const auto* conv = std::get_if<op::Convolution>(&operation);
  const bool over_pixels =
      conv != nullptr ? conv->direction == op::ConvDirection::weight_gradient : output.n != input.n;
  if (!samples || !over_pixels) return samples;
  return std::min(*samples, std::max<Index>(terms / input.rows(), 16));
}

Expectation expect(const Graph& graph, const Op& operation, const reference::Definition& definition,
                   std::optional<Index> samples, Random& random) {
  const Shape input = graph[operands_of(operation).reads.front()].shape;
  const Shape output = graph[definition.output].shape;
  Expectation expected{
      definition.output,
      &operation,
      choose_positions(output.elements(), affordable(samples, operation, input, output), random),
      {}};
  expected.values.resize(expected.positions.size());
  parallel_for(std::ssize(expected.positions), [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      expected.values[i] = definition.element(expected.positions[i]);
    }
  });
  return expected;
}

/// Within a fused launch, a value that never reaches memory is computed wherever it is read.
std::vector<Expectation> expect(HostAccess memory, const Graph& graph, const Launch& launch,
                                std::optional<Index> samples, Random random) {
  std::map<TensorId, int> writes_left;
  for (const Op& operation : launch.ops) {
    for (const TensorId id : operands_of(operation).writes) ++writes_left[id];
  }
  std::list<reference::Definition> kept;
  std::map<TensorId, const reference::Element*> unstored;
  const auto locate = [&](TensorId id) {
    return unstored.contains(id) ? reference::Source{nullptr, unstored[id]}
                                 : reference::Source{memory.locate(id), nullptr};
  };
  std::vector<Expectation> expectations;
  for (const Op& operation : launch.ops) {
    for (const auto& definition : reference::define(graph, operation, locate)) {
      const TensorId id = definition.output;
      if (--writes_left[id] == 0 && std::ranges::count(launch.operands.writes, id) > 0) {
        expectations.push_back(expect(graph, operation, definition, samples, random));
        unstored.erase(id);
      } else {
        unstored[id] = &kept.emplace_back(definition).element;
      }
    }
  }
  return expectations;
}

double measure_error(const Expectation& expected, DType type, const void* actual) {
  // Below its normal range fp16 has a fixed spacing, however small the values are.
  const double spacing = type == DType::f16 ? 0x1p-24 : 0;
  double largest = std::numeric_limits<double>::min();
  double worst = 0;
  double differing = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const double difference =
        std::abs(load_element(type, actual, expected.positions[i]) - expected.values[i]);
    if (!std::isfinite(difference)) return std::numeric_limits<double>::quiet_NaN();
    largest = std::max(largest, std::abs(expected.values[i]));
    worst = std::max(worst, difference - spacing);
    differing += difference > 0 ? 1 : 0;
  }
  return type == DType::u8 ? differing / static_cast<double>(expected.values.size())
                           : worst / largest;
}

// cuDNN's fusions round batch norm's scale and shift to fp16 too.
constexpr double fused_tolerance = 1e-2;

double tolerance_for(Precision precision, const Op& operation, DType output, bool sampled) {
  // On real data a sum may fall within rounding of zero, where either mask bit is right.
  if (output == DType::u8) return sampled ? 0.02 : 0;
  // A convolution may round to the activations' type even where it writes fp32.
  const bool convolution = std::holds_alternative<op::Convolution>(operation);
  const DType rounding = convolution ? activation_type(precision) : output;
  if (rounding == DType::bf16) return 1e-2;
  if (rounding == DType::f16 || (convolution && precision == Precision::tf32)) return 2e-3;
  if (precision == Precision::fp64) return 1e-12;
  // At real sizes a sum has up to millions of terms, and most of them cancel.
  return sampled ? 1e-3 : 1e-5;
}

}  // namespace

std::vector<Check> audit_program(Backend& backend, const Program& program,
                                 std::optional<Index> samples) {
  const Graph& graph = *program.graph;
  std::vector<Check> checks;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < program.launches.size(); ++i) {
    const Launch& launch = program.launches[i];
    const std::string name = describe(graph, launch);
    if (is_collective(launch.ops.front()) || (samples && !seen.insert(name).second)) {
      program.kernels[i]();
      continue;
    }
    // A single operation may overwrite its inputs, so they are read first. In a fused launch the
    // later operations read what the earlier ones stored.
    const bool fused = launch.ops.size() > 1;
    HostAccess inputs(backend, program);
    if (fused) {
      for (const TensorId id : launch.operands.overwritable) inputs.copy(id);
      program.kernels[i]();
    }
    const std::vector<Expectation> expectations =
        expect(std::move(inputs), graph, launch, samples, Random(0, Purpose::checking, i));
    if (!fused) program.kernels[i]();

    HostAccess outputs(backend, program);
    std::vector<Check> per_output;
    for (const Expectation& expected : expectations) {
      const DType type = graph[expected.output].type;
      per_output.push_back(
          {name, measure_error(expected, type, outputs.locate(expected.output)),
           fused && graph.precision() == Precision::fp16
               ? fused_tolerance
               : std::max(launch.tolerance, tolerance_for(graph.precision(), *expected.operation,
                                                          type, samples.has_value()))});
    }
    checks.push_back(std::ranges::max(per_output, {}, [](const Check& check) {
      return std::pair(!check.passed(), check.error / (check.tolerance + 1e-300));
    }));
  }
  backend.synchronize();
  return checks;
}

}  // namespace residua
