#include <cmath>

#include "backend/audit/audit.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/pair_product.h"
#include "backend/cpu/product.h"
#include "base/parallel.h"
#include "base/random.h"
#include "data/synthetic.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "models/catalog.h"
#include "support/instruction_sets.h"

namespace residua {
namespace {

/// Builds layers that are large enough for our own convolutions, with every neighbour that those
/// absorb.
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

TEST(CpuConvolutions, FusedLaunchesMatchTheReference) {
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
  // The longest launch has a recomputed activation, dy, both gradients, and the gate as two
  // operations.
  EXPECT_EQ(lengths.contains(6), cpu::has_wide_x86_vectors());
}

/// Audits a program on each instruction set. With AVX2, at least two convolutions must run on our
/// `implementation`. Without it, all must fall back to oneDNN.
void expect_audited(const Network& network, Shape images, const std::string& implementation,
                    Pass pass = Pass::training) {
  for_each_instruction_set([&] {
    const auto backend = make_cpu_backend();
    Engine engine(*backend, network, {{pass}, Precision::fp32, images.n});
    initialize_weights(engine, 1);
    engine.feed(synthetic_batch(images, 5, 1));
    const Program& program = engine.program(pass);
    const auto ours = std::ranges::count_if(program.launches, [&](const Launch& launch) {
      return launch.implementation.starts_with(implementation) &&
             std::ranges::any_of(launch.ops, [](const Op& operation) {
               return std::holds_alternative<op::Convolution>(operation);
             });
    });
    if (cpu::has_wide_x86_vectors()) {
      EXPECT_GE(ours, 2);
    } else {
      EXPECT_EQ(ours, 0);
    }
    for (const Check& check : audit_program(*backend, program, 256))
      EXPECT_TRUE(check.passed()) << check.name << ": " << check.error;
  });
}

// The cases range from narrow layers, which each thread works through alone, to wide ones, on which
// the threads cooperate.
TEST(CpuConvolutions, WinogradMatchesTheReferenceAtBothStrides) {
  struct Case {
    Shape images;
    int inputs, outputs, stride, threads;
  };
  for (const Case& one : {Case{{9, 23, 16, 3}, 16, 48, 2, 2}, Case{{6, 31, 24, 3}, 80, 48, 2, 3},
                          Case{{12, 24, 29, 3}, 128, 144, 2, 2}, Case{{3, 11, 12, 3}, 48, 16, 1, 2},
                          Case{{3, 12, 15, 3}, 176, 112, 1, 3},
                          // With a small L2 cache, this one's filters are streamed.
                          Case{{8, 27, 28, 3}, 64, 48, 1, 1},
                          // In these, some of the points serve few tiles or none.
                          Case{{9, 7, 7, 3}, 144, 128, 1, 7}, Case{{6, 3, 15, 3}, 16, 32, 1, 9},
                          Case{{6, 14, 3, 3}, 128, 128, 1, 2}}) {
    const auto layers = [&](Value x, int classes) {
      x = relu(batch_norm(conv(x, "first", {.channels = one.inputs, .kernel = 1}), "bn1"));
      x = conv(x, "tiled", {.channels = one.outputs, .stride = one.stride});
      return linear(global_average_pool(relu(batch_norm(x, "bn2"))), "fc", {.outputs = classes});
    };
    set_thread_count(one.threads);
    expect_audited(Network(layers, one.images, 5), one.images, "residua winograd");
  }
}

TEST(CpuConvolutions, FirstLayersAndTheirPoolingMatchTheReference) {
  Random random(1, Purpose::checking);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[random.below(std::ssize(values))];
  };
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(trial);
    const Shape images{2, one_of({13, 18, 23}), one_of({39, 44}), one_of({1, 3})};
    const ConvOptions first{.channels = one_of({16, 32, 80}),
                            .kernel = one_of({3, 5, 7}),
                            .stride = one_of({1, 2}),
                            .padding = one_of({0, 1, same_padding})};
    const PoolOptions pool{
        .kernel = one_of({2, 3}), .stride = one_of({1, 2, 3}), .padding = one_of({0, 1})};
    const auto layers = [&](Value x, int classes) {
      x = max_pool(relu(batch_norm(conv(x, "conv", first), "bn")), pool);
      return linear(global_average_pool(x), "fc", {.outputs = classes});
    };
    set_thread_count(one_of({1, 3}));
    expect_audited(Network(layers, images, 5), images, "residua strips");
  }
}

TEST(CpuConvolutions, DepthwiseLayersAndTheirNeighboursMatchTheReference) {
  Random random(1, Purpose::checking);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[random.below(std::ssize(values))];
  };
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    const Shape images{2, one_of({7, 8, 11}), one_of({7, 10, 17}), 3};
    const int channels = one_of({8, 24, 48});
    const KernelSize kernel{one_of({2, 3, 7}), one_of({3, 5, 7})};
    const ConvOptions options{.channels = channels,
                              .stride = one_of({1, 2}),
                              .padding = one_of({-1, 0, 1, same_padding}),
                              .groups = channels};
    const auto layers = [&](Value x, int classes) {
      x = batch_norm(conv(x, "first", {.channels = channels, .kernel = 1}), "bn1");
      x = conv(trial % 2 == 0 ? relu(x) : silu(x), "depthwise", kernel, options);
      return linear(global_average_pool(relu(batch_norm(x, "bn2"))), "fc", {.outputs = classes});
    };
    set_thread_count(one_of({1, 3, 5}));
    expect_audited(Network(layers, images, 5), images, "residua depthwise");
  }
}

TEST(CpuConvolutions, InferenceOnFewPixelsMatchesTheReference) {
  constexpr Shape image{1, 13, 14, 3};
  const auto layers = [](Value x, int classes) {
    x = relu(batch_norm(conv(x, "first", {.channels = 32}), "bn1"));
    x = relu(batch_norm(conv(x, "strided", {.channels = 208, .stride = 2}), "bn2"));
    x = relu(add(batch_norm(conv(x, "pointwise", {.channels = 208, .kernel = 1}), "bn3"), x));
    return linear(global_average_pool(x), "fc", {.outputs = classes});
  };
  for (const int threads : {1, 2, 3}) {
    set_thread_count(threads);
    expect_audited(Network(layers, image, 5), image, threads == 1 ? "residua" : "residua in stages",
                   Pass::inference);
  }
}

/// Draws a layer for one of our kernels, with its neighbours and a shortcut around it.
struct RandomLayer {
  explicit RandomLayer(std::uint64_t seed) {
    Random random(seed, Purpose::checking);
    const auto one_of = [&](std::initializer_list<int> values) {
      return values.begin()[random.below(std::ssize(values))];
    };
    images = {one_of({2, 3, 5}), one_of({5, 7, 12}), one_of({5, 8, 15}), 3};
    threads = one_of({1, 2, 3, 7});
    inputs = one_of({16, 24, 48, 144});
    options = {.channels = one_of({10, 16, 40, 112}),
               .stride = one_of({1, 1, 2, 3}),
               .padding = one_of({-1, -1, 0, same_padding})};
    const int side = one_of({1, 1, 2, 3, 3});
    kernel = {side, random.below(4) == 0 ? one_of({1, 3, 5}) : side};
    if (seed % 8 == 2) {
      // Winograd's kernel takes few of the shapes above.
      images.h += 7;
      images.w += 7;
      inputs = one_of({16, 144});
      options = {.channels = one_of({32, 112})};
      kernel = {3, 3};
    }
    if (seed % 4 != 3) return;
    const int group_size = one_of({2, 4, 8, 16, 32});
    inputs = options.channels = std::max(group_size, 8) * one_of({2, 3});
    options.groups = inputs / group_size;
    options.stride = one_of({1, 2});
    kernel.width = 3;
  }

  Value operator()(Value x, int classes) const {
    x = relu(batch_norm(conv(x, "first", {.channels = inputs, .kernel = 1}), "bn1"));
    Value branch = relu(batch_norm(conv(x, "second", {.channels = inputs, .kernel = 1}), "bn2"));
    x = relu(add(branch, x));
    x = relu(batch_norm(conv(x, "drawn", kernel, options), "bn3"));
    return linear(global_average_pool(x), "fc", {.outputs = classes});
  }

  Shape images;
  int threads, inputs;
  KernelSize kernel;
  ConvOptions options;
};

/// Audits training and inference on random layers, and returns the kernels that those got.
std::set<std::string> audit_random_layers(Precision precision, std::uint64_t count) {
  std::set<std::string> kernels;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const RandomLayer layer(seed);
    set_thread_count(layer.threads);
    const auto backend = make_cpu_backend();
    const Network network(layer, layer.images, 5);
    Engine engine(*backend, network,
                  {{Pass::training, Pass::inference}, precision, layer.images.n});
    initialize_weights(engine, 1);
    engine.feed(synthetic_batch(layer.images, 5, 1));
    for (const Pass pass : {Pass::inference, Pass::training}) {
      if (precision == Precision::fp16 && pass == Pass::training)
        engine.write(buffer::loss_scale, 0, std::array{16.0F});
      for (const Launch& launch : engine.program(pass).launches)
        kernels.insert(launch.implementation);
      for (const Check& check : audit_program(*backend, engine.program(pass), 128))
        EXPECT_TRUE(check.passed()) << check.name << ": " << check.error;
    }
  }
  return kernels;
}

TEST(CpuConvolutions, RandomLayersMatchTheReferenceOnAnyNumberOfThreads) {
  for_each_instruction_set([] {
    if (!cpu::has_wide_x86_vectors()) return;
    const std::set<std::string> kernels = audit_random_layers(Precision::fp32, 48);
    for (const char* ours : {"residua", "residua in stages", "residua grouped", "residua winograd"})
      EXPECT_TRUE(kernels.contains(ours)) << ours;
  });
}

TEST(CpuConvolutions, RandomLayersMatchTheReferenceIn16Bits) {
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    EXPECT_EQ(audit_random_layers(precision, 32).contains("residua grouped"),
              cpu::has_wide_x86_vectors());
  }
}

TEST(CpuConvolutions, RandomLayersMatchTheReferenceInPairsOfBf16) {
  cpu::emulate_pair_products(true);
  const bool has_kernels = cpu::has_pair_products();
  if (has_kernels) audit_random_layers(Precision::bf16, 48);
  cpu::emulate_pair_products(false);
  if (!has_kernels) GTEST_SKIP() << "the products in bf16 need AVX-512";
}

// Compares a whole step with the baseline instruction set's, in which no convolution is ours. An
// audit sees one launch at a time, and so would miss a value that was not kept.
void expect_the_portable_kernels_gradients(const Network& network) {
  std::vector<std::vector<float>> results;
  set_thread_count(2);
  for_each_instruction_set([&] {
    const auto backend = make_cpu_backend();
    Engine engine = fusable_engine(*backend, network, {Pass::training});
    engine.start(Pass::training);
    engine.read(buffer::gradients, 0, results.emplace_back(network.unfrozen_parameter_size()));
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

TEST(CpuConvolutions, FusedGradientsAreThoseOfThePortableKernels) {
  if (!cpu::has_wide_x86_vectors())
    GTEST_SKIP() << "without AVX2 there are only the portable kernels";
  for (const std::string frozen : {"", "bn1", "bn2", "bn6", "bn9"}) {
    SCOPED_TRACE(frozen);
    Network network(fusable_blocks, fusable_images, 5);
    if (!frozen.empty()) network.freeze_through(frozen);
    expect_the_portable_kernels_gradients(network);
  }
}

TEST(CpuConvolutions, InferenceNoticesNewWeights) {
  const Network network(fusable_blocks, fusable_images, 5);
  const auto backend = make_cpu_backend();
  const auto logits_after = [&](const std::vector<std::uint64_t>& seeds) {
    Engine engine = fusable_engine(*backend, network, {Pass::inference});
    for (const std::uint64_t seed : seeds) {
      initialize_weights(engine, seed);
      engine.start(Pass::inference);
    }
    const std::span<const float> logits = engine.results(Pass::inference).logits;
    return std::vector(logits.begin(), logits.end());
  };
  EXPECT_EQ(logits_after({1, 2}), logits_after({2}));
  EXPECT_NE(logits_after({1}), logits_after({2}));
}

// More threads than cores take each other's parts in a different order every time.
TEST(CpuConvolutions, ResultsDoNotDependOnWhichThreadRunsAPart) {
  set_thread_count(5);
  constexpr Shape images{40, 32, 32, 3};
  const Network network(fusable_blocks, images, 5);
  const auto backend = make_cpu_backend();
  std::set<std::string> results;
  for (int run = 0; run < 4; ++run) {
    Engine engine(*backend, network, {{Pass::training}, Precision::fp32, images.n});
    initialize_weights(engine, 1);
    engine.feed(synthetic_batch(images, 5, 1));
    engine.start(Pass::training);
    results.insert(engine.runtime().contents(buffer::gradients));
  }
  EXPECT_EQ(results.size(), 1U);
  EXPECT_TRUE(backend->choices().empty());
}

TEST(CpuConvolutions, ManyThreadsLeaveNoneOfResnet50sConvolutionsToOnednn) {
  if (!cpu::has_wide_x86_vectors()) GTEST_SKIP() << "without AVX2, oneDNN gets all convolutions";
  set_thread_count(128);
  const Network network(model_named("resnet50").architecture, {1, 224, 224, 3}, 1000);
  const auto graphs = build_graphs(network, {{Pass::training}, Precision::fp32, 32});
  for (const Launch& launch : make_cpu_backend()->lower(graphs[0])) {
    EXPECT_TRUE(launch.implementation.starts_with("residua") || launch.implementation == "sgemm")
        << describe(graphs[0], launch);
  }
  set_thread_count(2);
}

}  // namespace
}  // namespace residua
