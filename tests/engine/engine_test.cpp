#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "data/loader.h"
#include "engine/loop.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "models/catalog.h"

namespace residua {
namespace {

class SmallResNet : public ::testing::Test {
 protected:
  [[nodiscard]] Engine engine_in(Precision precision) const {
    Engine engine(*backend, network,
                  {{Pass::training}, precision, batch.shape.n, {}, {{.momentum = 0.9}}});
    initialize_weights(engine, 1);
    return engine;
  }

  std::vector<double> losses_of(Engine& engine, Index steps) const {
    std::vector<double> losses;
    run_steps(
        engine, Pass::training, {0, steps}, [&](Index) -> const Batch& { return batch; },
        {.peak_rate = 0.02}, [&](const StepOutcome& step) { losses.push_back(step.loss); });
    return losses;
  }

  std::vector<float> parameters_of(Engine& engine) const {
    std::vector<float> values(network.parameter_buffer_size());
    engine.read(buffer::parameters, 0, values);
    return values;
  }

  std::unique_ptr<Backend> backend = make_cpu_backend();
  Batch batch = synthetic_batch({8, 8, 8, 3}, 4, 1);
  Network network{model_named("resnet20").architecture, batch.shape, 4};
};

TEST(Hits, CountTheFirstFiveOfManyClasses) {
  const std::array<float, 8> logits{3, 8, 1, 6, 4, 7, 4, 2};
  // Classes 4 and 6 tie for the fourth place, which goes to the earlier. Class 0 is sixth.
  const std::array<double, 8> in_top5{0, 1, 0, 1, 1, 1, 1, 0};
  for (Index label = 0; label < std::ssize(logits); ++label) {
    Hits hits;
    hits.count(logits, label);
    EXPECT_EQ(hits.top1, label == 1 ? 1 : 0) << label;
    EXPECT_EQ(hits.top5, in_top5.at(label)) << label;
  }
}

TEST(Dropout, AnImagesMaskDoesNotDependOnHowTheBatchIsDivided) {
  constexpr Index width = 100;
  const Network network(
      [](Value x, int classes) { return dropout(linear(x, "fc", {.outputs = classes}), 0.5); },
      {1, 1, 1, 1}, width);
  const auto backend = make_cpu_backend();
  // Returns the masks that the loop draws for each micro-batch of step 3.
  const auto masks = [&](Index batch_size, DataParallel parallel) {
    Engine engine(*backend, network,
                  {.passes = {Pass::training}, .batch_size = batch_size, .parallel = parallel});
    const Batch batch = synthetic_batch({batch_size, 1, 1, 1}, width, 1);
    initialize_weights(engine, 1);
    // The logits are zero where the last micro-batch's mask dropped them.
    const auto mask = [&] {
      std::string dropped;
      for (const float logit : engine.results(Pass::inference).logits)
        dropped += logit == 0 ? '0' : '1';
      return dropped;
    };
    std::vector<std::string> drawn;
    // The loop asks for a batch just after it has started the one before.
    run_steps(
        engine, Pass::training, {3, 4},
        [&](Index) -> const Batch& {
          drawn.push_back(mask());
          return batch;
        },
        {}, [&](const StepOutcome&) { drawn.push_back(mask()); });
    return std::vector(drawn.begin() + 1, drawn.end());
  };
  const std::string whole = masks(4, {}).front();
  const std::vector<std::string> halves = masks(2, {.batches_per_update = 2});
  EXPECT_NE(halves.at(0), halves.at(1));
  EXPECT_EQ(halves[0] + halves[1], whole);
  EXPECT_EQ(masks(2, {.ranks = 2, .rank = 1}).front(), halves[1]);
}

TEST(Dropout, KeepsTheMeanAndDrawsEachStepsMaskFromItsNumber) {
  constexpr Index width = 4000;
  const Network network(
      [](Value x, int classes) { return dropout(linear(x, "fc", {.outputs = classes}), 0.3); },
      {1, 1, 1, 1}, width);
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training, Pass::inference}, Precision::fp32, 2});
  engine.write(buffer::parameters, network.variables()[1].offset, std::vector(width, 1.0F));
  engine.feed(synthetic_batch({2, 1, 1, 1}, width, 1));
  const auto outputs = [&](Pass pass, Index step) {
    engine.prepare_step(step, 0);
    engine.start(pass);
    const std::span<const float> logits = engine.results(Pass::inference).logits;
    return std::vector(logits.begin(), logits.end());
  };
  const std::vector<float> first = outputs(Pass::training, 1);
  const auto kept = std::ranges::count(first, static_cast<float>(1 / 0.7));
  EXPECT_NEAR(static_cast<double>(kept) / (2 * width), 0.7, 0.02);
  EXPECT_EQ(std::ranges::count(first, 0.0F), 2 * width - kept);
  EXPECT_NE(outputs(Pass::training, 2), first);
  EXPECT_EQ(outputs(Pass::training, 1), first);
  EXPECT_EQ(outputs(Pass::inference, 1), std::vector(2 * width, 1.0F));
}

TEST(Dropout, StochasticDepthDropsWholeImagesAndEachLayerByItself) {
  constexpr Index images = 4000;
  const Network network(
      [](Value x, int classes) {
        return stochastic_depth(stochastic_depth(linear(x, "fc", {.outputs = classes}), 0.5), 0.5);
      },
      {1, 1, 1, 1}, 2);
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training}, Precision::fp32, images});
  engine.write(buffer::parameters, network.variables()[1].offset, std::vector(2, 1.0F));
  engine.feed(synthetic_batch({images, 1, 1, 1}, 2, 1));
  engine.prepare_step(0, 0);
  engine.start(Pass::training);
  const std::span<const float> logits = engine.results(Pass::inference).logits;
  for (Index n = 0; n < images; ++n) ASSERT_EQ(logits[2 * n], logits[2 * n + 1]);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(logits, 4.0F)) / (2 * images), 0.25, 0.03);
}

Value with_side_head(Value x, int classes) {
  auxiliary_head(linear(x, "side", {.outputs = classes}), 0.4);
  return linear(x, "fc", {.outputs = classes});
}

TEST(AuxiliaryHead, AddsItsWeightedLossInTrainingAndIsSkippedInInference) {
  const Network network(with_side_head, {1, 1, 1, 1}, 5);
  for (const Variable& variable : network.variables()) EXPECT_TRUE(variable.in_head);
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training, Pass::inference}, Precision::fp32, 2});
  Batch batch = synthetic_batch({2, 1, 1, 1}, 5, 1);
  batch.labels = {3, 3};
  engine.feed(batch);
  // With weights of zero, both heads give each class a fifth.
  engine.start(Pass::training);
  EXPECT_NEAR(engine.results(Pass::training).loss(batch), 1.4 * std::log(5), 1e-6);
  std::array<float, 1> gradient{};
  engine.read(buffer::gradients, network.variables()[1].offset + 3, gradient);
  EXPECT_NEAR(gradient[0], 0.4 * (0.2 - 1), 1e-6);
  const std::vector<Op>& inference = engine.program(Pass::inference).graph->ops();
  EXPECT_EQ(std::ranges::count(inference, op::Convolution::name,
                               [](const Op& op) { return name_of(op); }),
            1);
}

TEST(AuxiliaryHead, AddsNoLossOnceItIsFrozen) {
  Network network(with_side_head, {1, 1, 1, 1}, 5);
  network.freeze_through("body");
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training}, Precision::fp32, 2});
  const Batch batch = synthetic_batch({2, 1, 1, 1}, 5, 1);
  engine.feed(batch);
  engine.start(Pass::training);
  EXPECT_NEAR(engine.results(Pass::training).loss(batch), std::log(5), 1e-6);
}

TEST_F(SmallResNet, LearnsABatchByHeartInEveryPrecision) {
  for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
    Engine engine = engine_in(precision);
    const std::vector<double> losses = losses_of(engine, 30);
    EXPECT_GT(losses.front(), 1);
    EXPECT_LT(losses.back(), 0.05) << name_of(precision);
  }
}

TEST_F(SmallResNet, RepeatsBitForBit) {
  Engine first = engine_in(Precision::fp32);
  Engine second = engine_in(Precision::fp32);
  EXPECT_EQ(losses_of(first, 4), losses_of(second, 4));
  EXPECT_EQ(parameters_of(first), parameters_of(second));
}

TEST_F(SmallResNet, AnOverflowSkipsTheStepAndLowersTheScale) {
  Engine engine = engine_in(Precision::fp16);
  std::array scale{op::AdjustLossScale::largest};
  engine.write(buffer::loss_scale, op::LossScaleField::scale, scale);
  const std::vector<float> before = parameters_of(engine);
  losses_of(engine, 2);
  engine.read(buffer::loss_scale, op::LossScaleField::scale, scale);
  EXPECT_EQ(parameters_of(engine), before);
  EXPECT_EQ(engine.skipped_steps(), 2);
  EXPECT_EQ(scale[0], op::AdjustLossScale::largest / 4);
  EXPECT_LT(losses_of(engine, 40).back(), 0.1);
}

TEST_F(SmallResNet, ASlotOfWeightZeroAddsNoGradient) {
  batch.weights[0] = 0;
  Engine first = engine_in(Precision::fp32);
  const std::vector<double> losses = losses_of(first, 2);
  batch.labels[0] = (batch.labels[0] + 1) % 4;
  Engine second = engine_in(Precision::fp32);
  EXPECT_EQ(losses_of(second, 2), losses);
  EXPECT_EQ(parameters_of(first), parameters_of(second));
}

}  // namespace
}  // namespace residua
