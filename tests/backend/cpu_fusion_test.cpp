// An audit sees one launch at a time, and so would miss a value that was overwritten or never
// stored. These tests compare whole programs with the reference back end's.
#include <gtest/gtest.h>

#include <cmath>

#include "backend/audit/audit.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/parallel.h"
#include "data/synthetic.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "models/catalog.h"
#include "support/wirings.h"

namespace residua {
namespace {

// Each of two threads has just enough pixels for all of our convolutions.
constexpr Shape wired_images{4, 8, 8, 3};

Network wired_network(std::uint64_t seed) {
  const auto layers = [&](Value x, int classes) {
    x = testing::random_wiring(conv(x, "first", {.channels = 16, .kernel = 1}), 9, seed);
    return linear(global_average_pool(x), "fc", {.outputs = classes});
  };
  Network network(layers, wired_images, 5);
  if (seed % 3 == 0)
    network.freeze_through(layer_of(network.variables()[seed % (network.variables().size() - 2)]));
  return network;
}

Engine wired_engine(Backend& backend, const Network& network, Precision precision) {
  Engine engine(backend, network, {{Pass::training, Pass::inference}, precision, wired_images.n});
  initialize_weights(engine, 1);
  engine.feed(synthetic_batch(wired_images, 5, 1));
  engine.prepare_step(0, 0);
  return engine;
}

/// Returns the logits of inference, and the gradients of a training step.
std::array<std::vector<float>, 2> logits_and_gradients(Engine engine) {
  engine.start(Pass::inference);
  const std::span<const float> logits = engine.results(Pass::inference).logits;
  std::array results{std::vector(logits.begin(), logits.end()),
                     std::vector<float>(engine.network().unfrozen_parameter_size())};
  engine.start(Pass::training);
  engine.read(buffer::gradients, 0, results[1]);
  return results;
}

double distance_between(const std::vector<float>& actual, const std::vector<float>& expected) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

TEST(CpuFusion, AnyWiringGivesTheReferencesLogitsAndGradients) {
  set_thread_count(2);
  const auto cpu = make_cpu_backend();
  const auto reference = make_reference_backend();
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const Network network = wired_network(seed);
    const auto ours = logits_and_gradients(wired_engine(*cpu, network, Precision::fp32));
    const auto exact = logits_and_gradients(wired_engine(*reference, network, Precision::fp64));
    EXPECT_LT(distance_between(ours[0], exact[0]), 1e-4);
    // One value that crosses a kink moves the gradients by about this much.
    EXPECT_LT(distance_between(ours[1], exact[1]), 5e-3);
  }
}

TEST(CpuFusion, ChainsAndEpiloguesPassTheAuditInBf16) {
  set_thread_count(3);
  const auto cpu = make_cpu_backend();
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const Network network = wired_network(seed);
    Engine engine = wired_engine(*cpu, network, Precision::bf16);
    const Program& training = engine.program(Pass::training);
    EXPECT_LT(training.launches.size(), training.graph->ops().size());
    for (const Pass pass : {Pass::training, Pass::inference}) {
      for (const Check& check : audit_program(*cpu, engine.program(pass), 64))
        EXPECT_TRUE(check.passed()) << check.name << ": " << check.error;
    }
  }
}

TEST(CpuFusion, ADenseBlockGrowsInPlace) {
  const Network network(model_named("densenet121").architecture, {1, 32, 32, 3}, 5);
  const auto cpu = make_cpu_backend();
  const Engine engine(*cpu, network, {{Pass::training}, Precision::fp32, 2});
  const Program& program = engine.program(Pass::training);
  int copied = 0;
  for (const Op& operation : program.graph->ops()) {
    const auto* joined = std::get_if<op::Concatenate>(&operation);
    if (joined != nullptr && program.addresses[joined->parts[0]] != program.addresses[joined->y])
      ++copied;
  }
  // Only each block's input is copied, because a pooling writes it.
  EXPECT_EQ(copied, 4);
}

}  // namespace
}  // namespace residua
