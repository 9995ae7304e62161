#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"
#include "base/parallel.h"
#include "bench/audit.h"
#include "bench/cases.h"
#include "bench/verify.h"
#include "data/synthetic.h"
#include "graph/buffers.h"
#include "graph/elements.h"
#include "train/weights.h"

namespace residua {
namespace {

void expect_verified(Precision precision) {
  for (const Check& check : verify_device(*make_cpu_backend(), precision).checks) {
    EXPECT_TRUE(check.passed()) << name_of(precision) << " " << check.name << ": " << check.error;
  }
}

/// Runs `test` with the best instruction set, then with each lesser one that was compiled.
void for_each_instruction_set(const std::function<void()>& test) {
  std::set<std::string> seen;
  for (std::int64_t allowed = hwy::SupportedTargets(); allowed != 0; allowed &= allowed - 1) {
    hwy::SetSupportedTargetsForTest(allowed);
    if (!seen.insert(cpu::vector_instruction_set()).second) continue;
    SCOPED_TRACE(cpu::vector_instruction_set());
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(CpuBackend, MatchesTheReferenceInEveryPrecisionAndInstructionSet) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
      expect_verified(precision);
    }
  });
}

TEST(CpuBackend, MatchesTheReferenceOnAnyNumberOfThreads) {
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    expect_verified(Precision::fp32);
  }
}

/// Large enough for our own convolutions, with every neighbour that they take over.
Value fusable_blocks(Value x, int classes) {
  int layers = 0;
  const auto conv_bn = [&](Value input, const ConvOptions& options) {
    const std::string number = std::to_string(++layers);
    return batch_norm(conv(input, "conv" + number, options), "bn" + number);
  };
  const auto bottleneck = [&](Value input, int stride, Value shortcut) {
    Value branch = relu(conv_bn(input, {.channels = 16, .kernel = 1}));
    branch = relu(conv_bn(branch, {.channels = 16, .stride = stride}));
    return relu(add(conv_bn(branch, {.channels = 32, .kernel = 1}), shortcut));
  };
  x = relu(conv_bn(x, {.channels = 16}));
  for (int i = 0; i < 2; ++i)
    x = relu(add(conv_bn(relu(conv_bn(x, {.channels = 16})), {.channels = 16}), x));
  x = bottleneck(x, 2, conv_bn(x, {.channels = 32, .kernel = 1, .stride = 2}));
  for (int i = 0; i < 2; ++i) x = bottleneck(x, 1, x);
  x = add(conv(relu(batch_norm(x, "preactivation")), "last", {.channels = 32}), x);
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

constexpr Shape fusable_images{4, 21, 22, 3};

Engine fusable_engine(Backend& backend, const Network& network, const std::vector<Pass>& passes) {
  Engine engine(backend, network, {passes, Precision::fp32, fusable_images.n});
  initialize_weights(engine, 1);
  engine.feed(synthetic_batch(fusable_images, network.classes(), 1));
  return engine;
}

TEST(CpuBackend, FusedLaunchesMatchTheReference) {
  Network network(fusable_blocks, fusable_images, 5);
  std::set<std::size_t> lengths;
  const auto audit = [&] {
    const auto backend = make_cpu_backend();
    Engine engine = fusable_engine(*backend, network, {Pass::training, Pass::inference});
    for (const Pass pass : {Pass::training, Pass::inference}) {
      for (const Launch& launch : engine.program(pass).launches) lengths.insert(launch.ops.size());
      for (const Check& check : audit_program(*backend, engine.program(pass), 64)) {
        EXPECT_TRUE(check.passed()) << check.name << ": " << check.error;
      }
    }
  };
  set_thread_count(2);
  for_each_instruction_set(audit);
  set_thread_count(3);
  audit();
  network.freeze_through("bn3");
  set_thread_count(1);
  audit();
  // An activation made again, dy, both gradients, and the gate as two.
  if (cpu::has_wide_x86_vectors()) {
    EXPECT_TRUE(lengths.contains(6));
  }
}

// An audit sees one launch at a time, and so would miss a value that was not kept.
void expect_the_portable_kernels_gradients(const Network& network) {
  std::vector<std::vector<float>> results;
  set_thread_count(2);
  for_each_instruction_set([&] {
    const auto backend = make_cpu_backend();
    Engine engine = fusable_engine(*backend, network, {Pass::training});
    engine.start(Pass::training);
    engine.read(buffer::gradients, 0, results.emplace_back(network.live_parameter_size()));
  });
  for (const std::vector<float>& gradients : results) {
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      difference += std::pow(gradients[i] - results.back()[i], 2);
      size += std::pow(results.back()[i], 2);
    }
    // One value that crosses a ReLU's kink moves them by about this much.
    EXPECT_LT(std::sqrt(difference / size), 5e-3);
  }
}

TEST(CpuBackend, FusedGradientsAreThoseOfThePortableKernels) {
  for (const std::string frozen : {"", "bn1", "bn2", "bn6", "bn9"}) {
    SCOPED_TRACE(frozen);
    Network network(fusable_blocks, fusable_images, 5);
    if (!frozen.empty()) network.freeze_through(frozen);
    expect_the_portable_kernels_gradients(network);
  }
}

/// Values used many times, and every fusion beside every other.
Value any_wiring(Value x, int classes, std::uint64_t seed) {
  Random random(seed, Purpose::checking);
  std::vector<Value> values{conv(x, "first", {.channels = 16, .stride = 2})};
  std::vector<Value> loose = values;
  for (int i = 0; i < 14; ++i) {
    const std::string name = "layer" + std::to_string(i);
    const auto pick = [&] {
      const Value chosen =
          values[random.coin() ? std::ssize(values) - 1 : random.below(std::ssize(values))];
      std::erase_if(loose, [&](Value value) { return value.node() == chosen.node(); });
      return chosen;
    };
    const Value input = pick();
    const Index kind = random.below(7);
    if (kind < 3)
      values.push_back(conv(input, name, {.channels = 16, .kernel = kind == 0 ? 3 : 1}));
    if (kind == 3) values.push_back(batch_norm(input, name));
    if (kind == 4) values.push_back(relu(batch_norm(input, name)));
    if (kind == 5) values.push_back(relu(add(batch_norm(input, name), pick())));
    if (kind == 6) values.push_back(add(input, pick()));
    loose.push_back(values.back());
  }
  x = loose[0];
  for (std::size_t i = 1; i < loose.size(); ++i) x = add(x, loose[i]);
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

// The planner refuses a launch that reads what no earlier one has stored.
TEST(CpuBackend, FusesAnyWiringInOrder) {
  set_thread_count(2);
  const auto backend = make_cpu_backend();
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Network network([&](Value x, int classes) { return any_wiring(x, classes, seed); },
                    fusable_images, 5);
    if (seed % 3 == 0)
      network.freeze_through(
          layer_of(network.variables()[seed % (network.variables().size() - 2)]));
    const std::vector<Graph> graphs = build_graphs(
        network, {{Pass::training, Pass::inference}, Precision::fp32, fusable_images.n});
    EXPECT_GT(plan_memory(*backend, graphs).arena_bytes, 0);
    if (seed < 12) expect_the_portable_kernels_gradients(network);
  }
}

TEST(CpuBackend, InferenceNoticesNewWeights) {
  const Network network(fusable_blocks, fusable_images, 5);
  const auto backend = make_cpu_backend();
  const auto logits_after = [&](const std::vector<std::uint64_t>& seeds) {
    Engine engine = fusable_engine(*backend, network, {Pass::inference});
    for (const std::uint64_t seed : seeds) {
      initialize_weights(engine, seed);
      engine.start(Pass::inference);
    }
    const std::span<const float> logits = engine.logits();
    return std::vector(logits.begin(), logits.end());
  };
  EXPECT_EQ(logits_after({1, 2}), logits_after({2}));
  EXPECT_NE(logits_after({1}), logits_after({2}));
}

TEST(CpuBackend, KeepsToAChoiceThatWasTimed) {
  set_thread_count(1);
  Graph graph(Precision::fp32);
  const auto tensor = [&](const char* name, Shape shape) {
    return graph.persistent(name, shape, DType::f32);
  };
  graph.add(op::Convolution{op::ConvDirection::forward, square_window(3, 1, 1), 1,
                            tensor("x", {4, 16, 16, 64}), tensor("w", {64, 3, 3, 64}),
                            tensor("y", {4, 16, 16, 64})});
  const auto backend = make_cpu_backend(/*deterministic=*/false);
  std::ignore = backend->lower(graph);
  if (!cpu::has_wide_x86_vectors()) GTEST_SKIP() << "oneDNN has no rival here";
  ASSERT_EQ(backend->choices().size(), 1U);
  const std::string question = backend->choices().begin()->first;
  backend->adopt_choices({{question, "oneDNN"}});
  EXPECT_FALSE(backend->lower(graph)[0].implementation.starts_with("residua"));
  backend->adopt_choices({{question, "ours"}});
  EXPECT_EQ(backend->lower(graph)[0].implementation, "residua winograd");
  const auto by_rule = make_cpu_backend(/*deterministic=*/true);
  EXPECT_EQ(by_rule->lower(graph)[0].implementation, "residua winograd");
  EXPECT_TRUE(by_rule->choices().empty());
}

TEST(CpuBackend, ReluAndPoolingPassNanOn) {
  for_each_instruction_set([] {
    std::vector<float> x(38, 1);
    x[3] = x[18] = NAN;
    std::vector<float> y(38);
    cpu::activate({DType::f32, 19, x.data(), nullptr, nullptr, nullptr, true, y.data(), nullptr},
                  {0, 2});
    EXPECT_TRUE(std::isnan(y[3]) && std::isnan(y[18]));
    cpu::max_pool({DType::f32,
                   {{}, {.kernel = 2}},
                   {1, 1, 2, 19},
                   {1, 1, 1, 19},
                   x.data(),
                   y.data(),
                   nullptr},
                  {0, 1});
    EXPECT_TRUE(std::isnan(y[3]) && std::isnan(y[18]));
  });
}

// Loss scaling relies on an overflow becoming infinity, not the largest number.
TEST(CpuBackend, NarrowsAsTheReferenceDoes) {
  for_each_instruction_set([] {
    std::vector<float> wide{1e6F, -1e6F, 65519, 1.00390625F, 1.01171875F, 3e-8F, 1e-6F, INFINITY};
    wide.resize(32, 0.1F);
    for (const DType type : {DType::f16, DType::bf16}) {
      std::vector<std::uint16_t> narrow(wide.size());
      cpu::convert(DType::f32, wide.data(), type, narrow.data(), {0, 32});
      for (Index i = 0; i < 32; ++i) {
        EXPECT_EQ(load_element(type, narrow.data(), i), round_to(type, wide[i])) << wide[i];
      }
    }
  });
}

TEST(Cases, CoverEveryOperation) {
  std::set<std::size_t> covered;
  for (const OpCase& make_operation : operation_cases()) {
    CaseBuilder builder(Precision::fp32);
    covered.insert(make_operation(builder).index());
  }
  constexpr std::size_t collectives = 2;  // tests/ranks has those.
  EXPECT_EQ(covered.size() + collectives, std::variant_size_v<Op>);
}

}  // namespace
}  // namespace residua
