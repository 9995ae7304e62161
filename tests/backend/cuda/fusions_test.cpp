// Each kind of fusion by itself and all together, on the emulator.
#include <cmath>
#include <cstdlib>

#include "backend/audit/audit.h"
#include "backend/cuda/rewrites.h"
#include "data/loader.h"
#include "emulator/emulated_gpu.h"
#include "engine/state.h"
#include "engine/step_audit.h"
#include "graph/buffers.h"
#include "support/helpers.h"
#include "support/wirings.h"
#include "verify/verify.h"

namespace residua::testing {
namespace {

Value normed_conv(Value x, const std::string& name, const ConvOptions& options) {
  return batch_norm(conv(x, name, options), name + "_norm");
}

/// Has every site of ResNet-50, on sides of odd length, and then a block like EfficientNet's and
/// one like ConvNeXt's.
Value every_site(Value x, int classes) {
  x = relu(normed_conv(x, "stem", {.channels = 8, .kernel = 7, .stride = 2}));
  x = max_pool(x, {.kernel = 3, .stride = 2, .padding = 1});
  for (const auto& [channels, stride] : {std::pair(16, 1), std::pair(16, 1), std::pair(24, 2)}) {
    const std::string name = std::to_string(x.node());
    Value branch = relu(normed_conv(x, name + "a", {.channels = 8, .kernel = 1}));
    branch = normed_conv(branch, name + "b", {.channels = channels, .stride = stride});
    if (channels != x.channels())
      x = normed_conv(x, name + "c", {.channels = channels, .kernel = 1, .stride = stride});
    x = relu(add(branch, x));
  }
  Value branch = silu(normed_conv(x, "expand", {.channels = 16, .kernel = 1}));
  branch = multiply(branch, sigmoid(linear(global_average_pool(branch), "se", {.outputs = 16})));
  x = add(stochastic_depth(normed_conv(branch, "project", {.channels = 24, .kernel = 1}), 0.3), x);
  branch = gelu(pointwise_linear(layer_norm(x, "layer_norm"), "fc1", {.outputs = 16}));
  branch = layer_scale(pointwise_linear(branch, "fc2", {.outputs = 24}), "gamma", 0.5);
  x = add(stochastic_depth(branch, 0.3), x);
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

std::vector<FakePlan> one_plan(const cuda::ConvSpec& /*spec*/) { return {{}}; }

class Fusions : public ::testing::Test {
 protected:
  Fusions() { setenv("RESIDUA_CACHE", cache.path().c_str(), 1); }
  ~Fusions() override { unsetenv("RESIDUA_GPU_FUSIONS"); }

  /// Audits a training step, and returns its launches, a line each.
  std::string audited_step(const char* names, Precision precision,
                           const EmulatedGpu::Offer& offer = one_plan) {
    setenv("RESIDUA_GPU_FUSIONS", names, 1);
    EmulatedGpu gpu(offer);
    ProgramSpec spec{{Pass::training}, precision, batch.shape.n};
    spec.pixel_type = batch.pixel_type;
    spec.statistics.mean.resize(std::max<Index>(batch.shape.c, 3), 0.4);
    spec.statistics.deviation.resize(spec.statistics.mean.size(), 0.3);
    Engine engine(gpu, network, spec);
    start(engine);
    const Program& program = engine.program(Pass::training);
    for (const Check& check : audit_program(gpu, program, samples))
      EXPECT_TRUE(check.passed()) << names << ", " << check.name << ": " << check.error;
    warnings = gpu.warnings;
    std::string lines;
    for (const Launch& launch : program.launches) lines += describe(*program.graph, launch) + "\n";
    return lines;
  }

  std::vector<float> gradients_with(const char* names, Precision precision) const {
    setenv("RESIDUA_GPU_FUSIONS", names, 1);
    EmulatedGpu gpu(one_plan);
    Engine engine(gpu, network, {{Pass::training}, precision, batch.shape.n});
    start(engine);
    engine.start(Pass::training);
    std::vector<float> gradients(network.unfrozen_parameter_size());
    engine.read(buffer::gradients, 0, gradients);
    return gradients;
  }

  void start(Engine& engine) const {
    initialize_weights(engine, 1);
    if (engine.has(buffer::loss_scale)) engine.write(buffer::loss_scale, 0, std::array{64.0F});
    engine.prepare_step(0, 0.1);
    engine.feed(batch);
  }

  ScratchFolder cache;
  std::optional<Index> samples;
  std::vector<std::string> warnings;
  Batch batch = synthetic_batch({3, 18, 21, 3}, 3, 1);
  Network network{every_site, batch.shape, 3};
};

struct FusionCase {
  const char* names;
  /// Only a step with that fusion has this in a launch.
  const char* mark;
  bool needs_fp16;
};

constexpr std::array<FusionCase, cuda::fusion_names.size()> fusion_cases{{
    {"sums", "5x6x8 to 16 + channel_moments", true},
    {"gate", "5x6x8 to 16 + gate_gradient mask store", true},
    {"sums,gate,norm", "mask 5x6x8 + conv_weight_gradient", true},
    {"join-gate", "5x6x16 to 8 + gate_gradient add mask store", true},
    {"sums,join-gate,join", "add norm relu mask 5x6x16 + conv_forward", true},
    {"stem", "normalize_pixels 18x21x3 + conv_weight_gradient", false},
    {"stride", "1x1/2 5x6x16 to 24 + gate_gradient add", false},
    {"pool", "max_pool_gradient 3x3/2 5x6x8 + gate_gradient", false},
    {"chain", " + dropout", false},
}};

class FusionKind : public Fusions, public ::testing::WithParamInterface<std::size_t> {};

TEST_P(FusionKind, IsTakenOnRequestAndMatchesTheReference) {
  const FusionCase& kind = fusion_cases.at(GetParam());
  EXPECT_THAT(audited_step(kind.names, kind.needs_fp16 ? Precision::fp16 : Precision::bf16),
              HasSubstr(kind.mark));
  EXPECT_THAT(warnings, ElementsAre());
}

INSTANTIATE_TEST_SUITE_P(Each, FusionKind, ::testing::Range<std::size_t>(0, fusion_cases.size()),
                         [](const auto& each) {
                           std::string name(cuda::fusion_names.at(each.param));
                           std::erase(name, '-');
                           return name;
                         });

TEST_F(Fusions, NoneLeavesOnlyWhatTheBasePathMerges) {
  const std::string step = audited_step("none", Precision::fp16);
  for (const FusionCase& kind : fusion_cases)
    EXPECT_THAT(step, ::testing::Not(HasSubstr(kind.mark)));
  EXPECT_THAT(step, HasSubstr("channel_moments 9x11x8 + norm_coefficients 8\n"));
  EXPECT_THAT(step, HasSubstr("\nnorm_data_gradient 3x3x24 + norm_data_gradient 3x3x24\n"));
  EXPECT_THAT(step, HasSubstr("coefficients 24 + gate_gradient sums 3x3x24 + norm_gradient_coeff"));
  EXPECT_THAT(step, HasSubstr("\nconvert 15 tensors of "));
}

TEST_F(Fusions, PixelsAsFloatsMatchTheReferenceWithoutTheFusedStem) {
  samples = 64;
  for (const Index channels : {3, 13}) {
    batch = synthetic_batch({3, 18, 21, channels}, 3, 1, DType::f32);
    network = Network(every_site, batch.shape, 3);
    EXPECT_THAT(audited_step("all", Precision::fp16),
                ::testing::Not(HasSubstr(fmt::format("normalize_pixels 18x21x{} + ", channels))));
    EXPECT_THAT(warnings, ElementsAre());
  }
}

TEST_F(Fusions, AllWorkTogetherInEachPrecision) {
  for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
    const std::string step = audited_step(" All", precision);
    EXPECT_THAT(step, HasSubstr("max_pool_gradient 3x3/2 5x6x8 + "));
    EXPECT_THAT(step, HasSubstr("multiply_add of times broadcast 3x3x16 + "));
    EXPECT_THAT(step, HasSubstr(" + channel_sum"));
    EXPECT_THAT(warnings, ElementsAre());
    EmulatedGpu gpu(one_plan);
    for (const Check& check : verify_whole_step(gpu, precision))
      EXPECT_TRUE(check.passed()) << check.name << ": " << check.error;
  }
}

// An audit of each launch cannot see an input that an earlier launch has overwritten, so the
// gradients of the whole step are compared too.
TEST_F(Fusions, AnyWiringGivesTheBasePathsGradients) {
  batch = synthetic_batch({2, 10, 10, 3}, 3, 1);
  samples = 256;  // Only a sampled audit allows for sums that cancel.
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const auto layers = [&](Value x, int classes) {
      x = relu(normed_conv(x, "first", {.channels = 8, .stride = 2}));
      x = random_wiring(seed % 2 == 0 ? max_pool(x, {3, 1, 1}) : x, 8, seed);
      return linear(global_average_pool(x), "fc", {.outputs = classes});
    };
    network = Network(layers, batch.shape, 3);
    if (seed % 3 == 0)
      network.freeze_through(
          layer_of(network.variables()[seed % (network.variables().size() - 2)]));
    const bool narrow = seed % 4 < 2;
    const Precision precision = narrow ? Precision::fp16 : Precision::fp32;
    audited_step("all", precision);
    // A wrong fusion would only be declined.
    EXPECT_THAT(warnings, ElementsAre());
    const std::vector<float> fused = gradients_with("all", precision);
    const std::vector<float> base = gradients_with("none", precision);
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < base.size(); ++i) {
      difference += std::pow(fused[i] - base[i], 2);
      size += std::pow(base[i], 2);
    }
    EXPECT_LE(std::sqrt(difference), (narrow ? 0.1 : 1e-4) * std::sqrt(size));
  }
}

TEST_F(Fusions, AWrongJoinIsNotTakenEvenOnRequest) {
  const std::string step = audited_step("all", Precision::fp16, [](const cuda::ConvSpec& spec) {
    return std::vector<FakePlan>{{.factor = spec.shortcut == cuda::Shortcut::none ? 1 : 1.05}};
  });
  for (const std::size_t join : {3, 4})
    EXPECT_THAT(step, ::testing::Not(HasSubstr(fusion_cases.at(join).mark)));
  EXPECT_THAT(step, HasSubstr(fusion_cases.at(2).mark));
  EXPECT_THAT(warnings, ::testing::Contains(HasSubstr("\"sums, join-gate, join\" disagrees")));
}

TEST_F(Fusions, AnUnknownKindIsNamed) {
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { audited_step("pool, joins", Precision::fp32); }),
              HasSubstr("RESIDUA_GPU_FUSIONS names the fusion joins"));
}

TEST_F(Fusions, TheNarrowFiltersFollowEveryChangeOfTheParameters) {
  EmulatedGpu gpu(one_plan, /*deterministic=*/true);
  Engine engine(gpu, network, {{Pass::training}, Precision::bf16, batch.shape.n});
  const auto is_in_step = [&] {
    return audit_narrow_parameters(engine.runtime()).value().passed();
  };
  start(engine);
  EXPECT_TRUE(is_in_step());
  const std::string before = engine.runtime().contents(buffer::parameters);
  engine.start(Pass::training);
  EXPECT_NE(engine.runtime().contents(buffer::parameters), before);
  EXPECT_TRUE(is_in_step());
  engine.runtime().upload(buffer::parameters, 0, before.data(), std::ssize(before));
  EXPECT_TRUE(is_in_step());

  const std::uint16_t stale = 0x4000;
  engine.runtime().upload(buffer::narrow_parameters, 0, &stale, sizeof stale);
  EXPECT_THAT(
      error_from(ErrorKind::failure, [&] { require_sound_training_step(engine, batch, 0, 0.1); }),
      HasSubstr("the parameters' copy in 16 bits"));
}

TEST_F(Fusions, TheStemIsTakenForPixelsThatAreOnlyCentred) {
  setenv("RESIDUA_GPU_FUSIONS", "stem", 1);
  const Network stem(
      [](Value x, int classes) {
        x = conv(x, "stem", {.channels = 8, .kernel = 2, .stride = 2});
        return linear(global_average_pool(x), "fc", {.outputs = classes});
      },
      {1, 32, 32, 1}, 3);
  // So wide a range makes a few pixels' gradient as large as a real batch's.
  const PixelStatistics statistics{.deviation = {1e-4, 1e-4, 1e-4}};
  EmulatedGpu gpu(one_plan);
  const Graph graph =
      gpu.adapted(build_graphs(stem, {{Pass::training}, Precision::fp16, 2, statistics}).front());
  EXPECT_THAT(describe(graph, gpu.lower(graph).front()), HasSubstr("+ conv_forward"));
}

}  // namespace
}  // namespace residua::testing
