#include "objective/objective.h"

#include <cmath>

#include "base/parallel.h"
#include "base/random.h"
#include "data/targets.h"
#include "graph/host_tensor.h"
#include "objective/head_fit.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Objective, MixingMasksEachImageByItself) {
  const Objective objective{Task::regression, {{10, 2}, {0, 1}, {0, 1}, {0, 1}}};
  const std::array own{12.0, 3.0, missing_target, missing_target};
  const std::array partner{20.0, missing_target, 5.0, missing_target};
  std::array<float, 4> targets{};
  std::array<float, 4> weights{};
  objective.write_targets({{0, own}, {0, partner}, 0.25}, {}, targets, weights);
  EXPECT_THAT(targets, ElementsAre(2, 3, 5, 0));
  EXPECT_THAT(weights, ElementsAre(0.25, 0.75 / 4, 0.25 / 4, 0));
}

TEST(Objective, APaddingSlotHasNoWeight) {
  std::array<float, 2> targets{9, 9};
  std::array<float, 2> weights{9, 9};
  Objective{Task::multilabel}.write_targets({}, {0.1, {2, 3}}, targets, weights);
  EXPECT_THAT(weights, ElementsAre(0, 0));
  EXPECT_TRUE(all_finite(targets));
}

TEST(Objective, ScalesKeepTheirDigitsAndSkipWhatIsMissing) {
  const std::array targets{1e12 + 1, 7.0, missing_target, 7.0, 1e12 + 3, missing_target};
  const Objective objective = objective_for(Task::regression, targets, 2);
  EXPECT_EQ(objective.scales[0].mean, 1e12 + 2);
  EXPECT_EQ(objective.scales[0].deviation, 1);
  EXPECT_EQ(objective.scales[1].deviation, 1);
  EXPECT_THAT(objective.meaning_of(std::array{-1.0F, 0.0F}), ElementsAre(1e12 + 1, 7));
}

TEST(Objective, ExtremeLogitsGiveFiniteLossesAndProbabilities) {
  const Objective objective{Task::multilabel};
  const std::array logits{1000.0F, -1000.0F};
  EXPECT_THAT(objective.meaning_of(logits), ElementsAre(1, 0));
  EXPECT_EQ(objective.loss_of(logits, {0, std::array{0.0, 0.0}}), 500);
}

/// Each image's features are noise around 5, to which `signal` times its class's direction is
/// added.
HeadExamples noisy_classes(Index images, Index width, float signal, std::uint64_t seed) {
  HeadExamples examples{width, 3};
  Random random(seed, Purpose::checking);
  for (Index image = 0; image < images; ++image) {
    for (Index i = 0; i < width; ++i)
      examples.features.push_back(5 + random.normal() + (i % 3 == image % 3 ? signal : 0));
    for (Index c = 0; c < 3; ++c) examples.targets.push_back(c == image % 3 ? 1 : 0);
  }
  examples.weights.assign(examples.targets.size(), 1);
  return examples;
}

std::vector<float> head_outputs(const FittedHead& head, const HeadExamples& examples, Index image) {
  std::vector<float> outputs = head.bias;
  for (Index i = 0; i < std::ssize(head.weight); ++i) {
    outputs[i / examples.feature_count] +=
        head.weight[i] *
        examples.features[image * examples.feature_count + i % examples.feature_count];
  }
  return outputs;
}

TEST(HeadFit, IsAsSureOfNewImagesAsItIsRight) {
  // The first has fewer images than features, and so can fit any labels without an error.
  for (const auto& [images, width] : {std::pair(150, 200), std::pair(900, 60)}) {
    const float signal = 2.4F / std::sqrt(static_cast<float>(width)) * (images < width ? 1.4F : 1);
    const FittedHead head =
        fit_head(noisy_classes(images, width, signal, 1), Loss::softmax_cross_entropy).value();
    const HeadExamples fresh = noisy_classes(1500, width, signal, 2);
    double right = 0;
    double sure = 0;
    for (Index image = 0; image < 1500; ++image) {
      const std::vector<double> chances = Objective().meaning_of(head_outputs(head, fresh, image));
      right += std::ranges::max_element(chances) - chances.begin() == image % 3 ? 1.0 / 1500 : 0;
      sure += std::ranges::max(chances) / 1500;
    }
    EXPECT_GT(right, 0.65) << images;
    EXPECT_NEAR(sure, right, 0.07) << images;
  }
}

TEST(HeadFit, LeansLessOnFaintFeaturesThatWillDrift) {
  // Both features tell the target, but the second varies a tenth as much.
  HeadExamples examples{2, 1};
  Random random(1, Purpose::checking);
  for (int image = 0; image < 500; ++image) {
    const float target = random.normal();
    examples.features.insert(examples.features.end(), {target + random.normal(), target / 10});
    examples.targets.push_back(target);
  }
  examples.weights.assign(examples.targets.size(), 1);
  EXPECT_GT(fit_head(examples, Loss::squared_error, 0).value().weight[1], 3);
  const FittedHead cautious = fit_head(examples, Loss::squared_error, 1).value();
  EXPECT_LT(cautious.weight[1], 0.1);
  EXPECT_NEAR(cautious.weight[0], 0.5 / 3, 0.03);
}

TEST(HeadFit, RecoversALinearTargetThatIsHalfMissing) {
  HeadExamples examples{2, 1};
  Random random(1, Purpose::checking);
  for (int image = 0; image < 4000; ++image) {
    const std::array features{random.normal() + 3, random.normal()};
    examples.features.insert(examples.features.end(), features.begin(), features.end());
    examples.weights.push_back(image % 2 == 0 ? 1 : 0);
    examples.targets.push_back(image % 2 == 0 ? 2 * features[0] - features[1] - 5 : 0);
  }
  const FittedHead head = fit_head(examples, Loss::squared_error).value();
  EXPECT_NEAR(head.weight[0], 2, 0.1);
  EXPECT_NEAR(head.weight[1], -1, 0.1);
  EXPECT_NEAR(head.bias[0], -5, 0.3);
}

TEST(HeadFit, DoesNotDependOnTheThreads) {
  const HeadExamples examples = noisy_classes(700, 150, 0.3F, 1);
  const int threads = thread_count();
  std::vector<std::vector<float>> weights;
  for (const int count : {1, 3}) {
    set_thread_count(count);
    weights.push_back(fit_head(examples, Loss::sigmoid_cross_entropy).value().weight);
  }
  set_thread_count(threads);
  EXPECT_EQ(weights[0], weights[1]);
}

TEST(HeadFit, GivesNothingForEqualFeaturesAndFiniteWeightsForAnyOthers) {
  HeadExamples examples = noisy_classes(6, 4, 0, 1);
  std::ranges::fill(examples.features, 2);
  EXPECT_FALSE(fit_head(examples, Loss::softmax_cross_entropy));
  for (const Loss loss :
       {Loss::softmax_cross_entropy, Loss::sigmoid_cross_entropy, Loss::squared_error}) {
    for (const Index images : {2, 3, 7, 40}) {
      for (const float signal : {0.0F, 1e3F}) {
        const FittedHead head = fit_head(noisy_classes(images, 9, signal, 3), loss).value();
        EXPECT_TRUE(all_finite(head.weight) && all_finite(head.bias)) << images << ' ' << signal;
      }
    }
  }
}

}  // namespace
}  // namespace residua::testing
