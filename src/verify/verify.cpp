#include "verify/verify.h"

#include <cmath>
#include <map>

#include "backend/reference/reference_backend.h"
#include "data/loader.h"
#include "engine/loop.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "verify/cases.h"

namespace residua {
namespace {

Value every_kind_of_block(Value x, int classes) {
  int layers = 0;
  const auto conv_bn = [&](Value input, const ConvOptions& options) {
    const std::string number = std::to_string(++layers);
    return batch_norm(conv(input, "conv" + number, options), "bn" + number);
  };
  x = relu(conv_bn(x, {.channels = 16, .kernel = 7, .stride = 2}));
  x = max_pool(x, {.kernel = 3, .stride = 2, .padding = 1});

  Value bottleneck = relu(conv_bn(x, {.channels = 16, .kernel = 1}));
  bottleneck = relu(conv_bn(bottleneck, {.channels = 16, .groups = 2}));
  bottleneck = conv_bn(bottleneck, {.channels = 32, .kernel = 1});
  x = relu(add(bottleneck, conv_bn(x, {.channels = 32, .kernel = 1})));

  x = relu(add(conv_bn(x, {.channels = 32}), x));
  x = relu(add(conv_bn(x, {.channels = 48, .stride = 2}), subsample(x, 2, 48)));
  x = add(conv(relu(batch_norm(x, "preactivation")), "last", {.channels = 48, .kernel = 1}), x);
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

using Results = std::map<std::string, std::vector<float>>;

Results run_small_network(Backend& backend, Precision precision) {
  constexpr Shape images{4, 20, 20, 3};
  const Network network(every_kind_of_block, images, 7);
  const Batch batch = synthetic_batch(images, network.classes(), 1);
  Engine engine(
      backend, network,
      {{Pass::training, Pass::inference}, precision, images.n, {}, {{.momentum = 0.9}, 1e-3}});
  initialize_weights(engine, 1);
  // Low enough that the one step is not skipped.
  if (needs_loss_scaling(precision)) {
    engine.write(buffer::loss_scale, op::LossScaleField::scale, std::array{256.0F});
  }

  Results results;
  const auto source = [&](Index) -> const Batch& { return batch; };
  run_steps(engine, Pass::training, {0, 1}, source, {.peak_rate = 0.01},
            [&](const StepOutcome& step) { results["loss"] = {static_cast<float>(step.loss)}; });
  run_steps(engine, Pass::inference, {0, 1}, source, {}, [&](const StepOutcome& step) {
    results["logits afterwards"].assign(step.logits.begin(), step.logits.end());
  });
  for (const std::string_view name : {buffer::gradients, buffer::parameters, buffer::statistics}) {
    std::vector<float>& values = results[std::string(name)];
    values.resize(name == buffer::statistics ? network.statistics_buffer_size()
                                             : network.parameter_buffer_size());
    engine.read(name, 0, values);
  }
  return results;
}

double relative_distance(const std::vector<float>& actual, const std::vector<float>& expected) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

/// With few bits, rounding moves some sums across a ReLU's kink. That barely changes the values,
/// but switches whole terms of the gradients.
double step_tolerance(Precision precision, bool of_gradients) {
  if (precision == Precision::bf16) return of_gradients ? 0.3 : 2e-2;
  if (precision == Precision::fp16 || precision == Precision::tf32)
    return of_gradients ? 0.1 : 4e-3;
  return of_gradients ? 1e-4 : 1e-5;
}

}  // namespace

std::vector<Check> verify_operations(Backend& backend, Precision precision) {
  std::vector<Check> checks;
  for (const OpCase& make_operation : operation_cases()) {
    CaseBuilder builder(precision);
    const Op operation = make_operation(builder);
    checks.push_back(builder.run(backend, operation));
  }
  return checks;
}

std::vector<Check> verify_whole_step(Backend& backend, Precision precision) {
  const bool narrow = size_of(activation_type(precision)) == 2;
  const Results expected =
      run_small_network(*make_reference_backend(), narrow ? precision : Precision::fp64);
  std::vector<Check> checks;
  for (const auto& [name, values] : run_small_network(backend, precision)) {
    checks.push_back({"whole step: " + name, relative_distance(values, expected.at(name)),
                      step_tolerance(precision, name == buffer::gradients)});
  }
  return checks;
}

VerifyOutcome verify_device(Backend& backend, Precision precision) {
  VerifyOutcome outcome{backend.info(), precision, verify_operations(backend, precision)};
  std::ranges::move(verify_solver(backend), std::back_inserter(outcome.checks));
  std::ranges::move(verify_whole_step(backend, precision), std::back_inserter(outcome.checks));
  return outcome;
}

}  // namespace residua
