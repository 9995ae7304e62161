// Checks a device's kernels against the reference while a real program runs. For each launch it
// picks positions in the outputs, evaluates their definitions, and compares.
//
// The definitions read the device's own inputs to that launch. Rounding errors therefore do not
// build up from layer to layer, the tolerances can be tight, and a failure names the faulty kernel.
#include "backend/audit/audit.h"

#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <numeric>
#include <set>

#include "backend/audit/tensor_reader.h"
#include "base/parallel.h"
#include "base/random.h"

namespace residua {
namespace {

/// The reference's values for some positions of one output.
struct Expectation {
  TensorId output;
  const Op* operation;
  std::vector<Index> positions;
  std::vector<double> values = {};
  /// Each value may be off by this absolute amount, however small the value is.
  std::vector<double> noise = {};
};

std::vector<Index> choose_positions(Index count, std::optional<Index> samples, Random& random) {
  std::vector<Index> positions(std::min(count, samples.value_or(count)));
  std::iota(positions.begin(), positions.end(), 0);
  if (std::ssize(positions) < count) {
    for (Index& position : positions) position = random.below(count);
    // Both ends are always checked, since that is where loop tails and padding go wrong.
    positions.front() = 0;
    positions.back() = count - 1;
  }
  return positions;
}

/// Tells whether each element of `output` is a sum over every pixel of the batch.
bool sums_over_pixels(const Op& operation, Shape input, Shape output) {
  const auto* conv = std::get_if<op::Convolution>(&operation);
  return conv != nullptr ? conv->direction == op::ConvDirection::weight_gradient
                         : output.n != input.n;
}

/// Chooses positions within at most `most` channels, and for a filter at most `most` outputs too.
/// The sums over pixels at these positions read only that many channels of each operand.
std::vector<Index> positions_in_few_channels(Shape shape, Index samples, Index most,
                                             Random& random) {
  const std::vector<Index> outputs = choose_positions(shape.n, most, random);
  const std::vector<Index> channels = choose_positions(shape.c, most, random);
  const Shape subset{std::ssize(outputs), shape.h, shape.w, std::ssize(channels)};
  std::vector<Index> positions = choose_positions(subset.elements(), samples, random);
  for (Index& position : positions) {
    const auto at = reference::Position::of(subset, position);
    position = ((outputs[at.n] * shape.h + at.h) * shape.w + at.w) * shape.c + channels[at.c];
  }
  return positions;
}

/// Chooses positions in an output whose elements are sums over `pixels`. Each is costly to compute
/// and to download, so there may be fewer than `samples`.
std::vector<Index> positions_of_sums(Shape shape, Index pixels, Index samples, bool downloads,
                                     Random& random) {
  constexpr Index terms_to_compute = Index{1} << 21;
  constexpr Index elements_to_download = Index{1} << 18;
  samples = std::min(samples, std::max<Index>(terms_to_compute / pixels, 16));
  if (!downloads) return choose_positions(shape.elements(), samples, random);
  // Even the largest tensor gets three channels: the first, the last, and one at random.
  return positions_in_few_channels(shape, samples,
                                   std::max<Index>(elements_to_download / pixels, 3), random);
}

/// Returns the coarsest type that the operation's result may pass through. A convolution may round
/// to the activations' type even where it writes fp32.
DType rounding_of(Precision precision, const Op& operation, DType output) {
  return std::holds_alternative<op::Convolution>(operation) ? activation_type(precision) : output;
}

/// Returns what a value may lose by underflow. Below its normal range fp16 has a fixed spacing, and
/// in the wider types a device may flush terms to zero.
double underflow_of(DType type) { return type == DType::f16 ? 0x1p-24 : 0x1p-100; }

Expectation expect_output(TensorReader& memory, const Graph& graph, const Op& operation,
                          const reference::Definition& definition, bool fused,
                          std::optional<Index> samples, Random& random) {
  const Shape input = graph[operands_of(operation).reads.front()].shape;
  const Shape output = graph[definition.output].shape;
  const bool sums = samples && sums_over_pixels(operation, input, output);
  memory.set_access(sums ? TensorReader::Access::by_channel : TensorReader::Access::scattered);
  Expectation expected{
      definition.output, &operation,
      sums ? positions_of_sums(output, input.rows(), *samples, memory.downloads_pieces(), random)
           : choose_positions(output.elements(), samples, random)};
  expected.values.resize(expected.positions.size());
  const Precision precision = graph.precision();
  double underflow = underflow_of(rounding_of(precision, operation, graph[definition.output].type));
  // A fused launch may add its terms up before it rounds them, where the reference does so after.
  if (sums && fused && !std::holds_alternative<op::Convolution>(operation))
    underflow = static_cast<double>(input.rows()) * underflow_of(activation_type(precision));
  expected.noise.resize(expected.positions.size(), underflow);
  // This is a few dozen roundings in fp32. The cases that are checked in full do not cancel.
  constexpr double rounding_of_terms = 0x1p-19;
  parallel_for(std::ssize(expected.positions), [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      expected.values[i] = definition.element(expected.positions[i]);
      if (samples && definition.term_magnitude)
        expected.noise[i] += rounding_of_terms * definition.term_magnitude(expected.positions[i]);
    }
  });
  return expected;
}

/// Returns an expectation for each output that the launch stores. Within a fused launch, a value
/// that never reaches memory is computed from its definition wherever it is read.
std::vector<Expectation> expect_launch(TensorReader& memory, const Graph& graph,
                                       const Launch& launch, std::optional<Index> samples,
                                       Random random) {
  std::map<TensorId, int> writes_left;
  for (const Op& operation : launch.ops) {
    for (const TensorId id : operands_of(operation).writes) ++writes_left[id];
  }
  std::list<reference::Definition> kept;
  std::map<TensorId, const reference::Element*> unstored;
  const auto locate = [&](TensorId id) {
    return unstored.contains(id) ? reference::Source{nullptr, unstored[id]} : memory.locate(id);
  };
  std::vector<Expectation> expectations;
  for (const Op& operation : launch.ops) {
    for (const auto& definition : reference::define(graph, operation, locate)) {
      const TensorId id = definition.output;
      if (--writes_left[id] == 0 && std::ranges::count(launch.operands.writes, id) > 0) {
        expectations.push_back(expect_output(memory, graph, operation, definition,
                                             launch.ops.size() > 1, samples, random));
        unstored.erase(id);
      } else {
        unstored[id] = &kept.emplace_back(definition).element;
      }
    }
  }
  return expectations;
}

double measure_error(const Expectation& expected, const reference::View& actual) {
  const DType type = actual.type;
  double largest = std::numeric_limits<double>::min();
  double worst = 0;
  double differing = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const double difference = std::abs(actual[expected.positions[i]] - expected.values[i]);
    if (!std::isfinite(difference)) return std::numeric_limits<double>::quiet_NaN();
    largest = std::max(largest, std::abs(expected.values[i]));
    worst = std::max(worst, difference - expected.noise[i]);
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
  const bool convolution = std::holds_alternative<op::Convolution>(operation);
  const DType rounding = rounding_of(precision, operation, output);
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
    TensorReader inputs(backend, program, samples.has_value());
    if (fused) {
      for (const TensorId id : launch.operands.overwritable) {
        // A tensor inside a concatenation is never overwritten.
        if (program.addresses.gap(id) == 0) inputs.copy(id);
      }
      program.kernels[i]();
    }
    const std::vector<Expectation> expectations =
        expect_launch(inputs, graph, launch, samples, Random(0, Purpose::checking, i));
    if (!fused) program.kernels[i]();

    TensorReader outputs(backend, program, samples.has_value());
    std::vector<Check> per_output;
    for (const Expectation& expected : expectations) {
      const Tensor& output = graph[expected.output];
      const DType type = output.type;
      per_output.push_back(
          {name, measure_error(expected, {outputs.locate(expected.output), output.shape, type}),
           fused && graph.precision() == Precision::fp16
               ? fused_tolerance
               : std::max(launch.tolerance, tolerance_for(graph.precision(), *expected.operation,
                                                          type, samples.has_value()))});
    }
    // A launch is reported by its worst output. A failure comes first, since its error may be NaN.
    checks.push_back(std::ranges::max(per_output, {}, [](const Check& check) {
      return std::pair(!check.passed(), check.error / (check.tolerance + 1e-300));
    }));
  }
  backend.synchronize();
  return checks;
}

}  // namespace residua
