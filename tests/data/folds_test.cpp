// Dividing a set for validation, and the order of an epoch.
#include <algorithm>
#include <map>
#include <numeric>

#include "data/classes.h"
#include "data/sampler.h"
#include "data/sampling.h"
#include "data/split.h"
#include "data/targets.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

/// Each image's name is its position.
ImageSet numbered_images(const std::vector<Index>& per_class) {
  ImageSet set{.origin = "set", .classes = numbered_classes(std::ssize(per_class))};
  for (std::int32_t label = 0; label < std::ssize(per_class); ++label)
    set.labels.insert(set.labels.end(), per_class[label], label);
  set.name = [](Index i) { return std::to_string(i); };
  return set;
}

/// The labels are ever rarer, and each often comes with the one before.
ImageSet multilabel_images(Index count, Index labels, std::uint64_t seed) {
  ImageSet set = numbered_images({count});
  Random random(seed, Purpose::checking);
  std::vector<double> values;
  for (Index i = 0; i < count * labels; ++i) {
    const Index k = i % labels;
    const double chance =
        (k > 0 && values.back() == 1 ? 0.8 : 0.4) / static_cast<double>(1 + k * k);
    values.push_back(random.uniform() < chance ? 1 : 0);
  }
  give_targets(set, Task::multilabel, TargetNaming::columns, numbered_classes(labels), values);
  return set;
}

std::vector<Index> images_in(const ImageSet& part) {
  std::vector<Index> images(part.size());
  for (Index i = 0; i < part.size(); ++i) images[i] = std::stoi(part.name(i));
  return images;
}

/// Returns the validation splits, after checking that they and the training splits partition the
/// set.
std::vector<ImageSet> all_folds(const ImageSet& set, Index count) {
  std::vector<ImageSet> folds;
  std::vector<Index> times_held(set.size());
  for (Index number = 1; number <= count; ++number) {
    const Splits splits = hold_out_fold(set, {number, count});
    folds.push_back(splits.validation.value());
    std::vector<Index> times_used(set.size());
    for (const Index image : images_in(splits.train.value())) ++times_used[image];
    const std::vector<Index> held = images_in(folds.back());
    for (Index i = 0; i < std::ssize(held); ++i) {
      ++times_used[held[i]];
      ++times_held[held[i]];
      EXPECT_TRUE(are_labelled_alike(folds.back(), i, set, held[i]));
    }
    EXPECT_THAT(times_used, ::testing::Each(1));
  }
  EXPECT_THAT(times_held, ::testing::Each(1));
  return folds;
}

template <class Things, class Measure>
double spread_over(const Things& things, const Measure& measure) {
  std::vector<double> values;
  values.reserve(std::size(things));
  for (const auto& thing : things)
    values.push_back(static_cast<double>(std::invoke(measure, thing)));
  return std::ranges::max(values) - std::ranges::min(values);
}

TEST(Folds, OfClassesDifferByOneImageAtMost) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed, Purpose::checking);
    std::vector<Index> per_class(2 + random.below(8));
    for (Index& count : per_class) count = 1 + random.below(random.coin() ? 5 : 60);
    per_class.back() += 7;
    const std::vector<ImageSet> folds = all_folds(numbered_images(per_class), 2 + random.below(6));
    EXPECT_LE(spread_over(folds, &ImageSet::size), 1) << seed;
    for (Index label = 0; label < std::ssize(per_class); ++label) {
      const auto count = [&](const ImageSet& fold) {
        return std::ranges::count(fold.labels, label);
      };
      EXPECT_LE(spread_over(folds, count), 1) << seed;
    }
  }
}

TEST(Folds, KeepGroupsWholeAndAreStratifiedAsFarAsThoseAllow) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Random random(seed, Purpose::checking);
    ImageSet set = numbered_images({0, 0, 0});
    // Five patients have the rare class, and the groups' numbers have gaps.
    for (std::int32_t patient = 0; patient < 60; ++patient) {
      const Index images = 1 + random.below(8);
      set.groups.insert(set.groups.end(), images, 2 * patient);
      set.labels.insert(set.labels.end(), images, patient < 5 ? 2 : patient % 2);
    }
    const std::vector<ImageSet> folds = all_folds(set, 5);
    std::size_t groups = 0;
    for (const ImageSet& fold : folds) {
      groups += std::set(fold.groups.begin(), fold.groups.end()).size();
      EXPECT_GT(std::ranges::count(fold.labels, 2), 0);
    }
    EXPECT_EQ(groups, 60U);
    for (const Index label : {0, 1}) {
      const auto count = [&](const ImageSet& fold) {
        return std::ranges::count(fold.labels, label);
      };
      EXPECT_LE(spread_over(folds, count), 4) << seed;
    }
  }
}

TEST(Folds, AreNeverEmptyAndSayWhatTheyLack) {
  ImageSet set = numbered_images({20, 2});
  std::string warning;
  std::ignore = hold_out_fold(set, {1, 3}, {[&](const std::string& text) { warning = text; }});
  EXPECT_THAT(warning, HasSubstr("the class \"1\" has 2 images, and is in only 2 of the 3 folds"));
  set.groups.assign(22, 0);
  set.groups[0] = 1;
  set.groups[1] = 5;
  for (const ImageSet& fold : all_folds(set, 3)) EXPECT_GT(fold.size(), 0);
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = hold_out_fold(set, {1, 4}); }),
              HasSubstr("has 3 groups for training, too few for --folds 4"));
}

TEST(Folds, AndAValidationShareHaveTheirPartOfEachLabel) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const ImageSet set = multilabel_images(400, 8, seed);
    const std::vector<ImageSet> folds = all_folds(set, 5);
    const ImageSet held = hold_out(set, 0.15).validation.value();
    EXPECT_LE(spread_over(folds, &ImageSet::size), 2);
    EXPECT_LE(std::abs(held.size() - 60), 1);
    for (Index k = 0; k < 8; ++k) {
      const auto positives = [&](const ImageSet& part) {
        return static_cast<double>(target_statistics(part)[k].positives);
      };
      EXPECT_LE(spread_over(folds, positives), 2) << seed << " " << k;
      EXPECT_NEAR(positives(held), 0.15 * positives(set), 1.5) << seed << " " << k;
    }
  }
}

TEST(Folds, AndAValidationShareHaveTheirPartOfEachQuantile) {
  ImageSet set = numbered_images({400});
  // One target is a shuffled rank, and the other is known for a tenth of the images.
  std::vector<double> values;
  for (const Index rank : shuffled_order(400, 3, 0)) {
    values.push_back(static_cast<double>(rank));
    values.push_back(rank % 10 == 0 ? static_cast<double>(rank % 7) : missing_target);
  }
  give_targets(set, Task::regression, TargetNaming::columns, {"rank", "rare"}, values);
  std::vector<ImageSet> parts = all_folds(set, 5);
  parts.push_back(hold_out(set, 0.2).validation.value());
  for (const ImageSet& part : parts) {
    std::vector<Index> per_decile(10);
    for (Index i = 0; i < part.size(); ++i)
      ++per_decile[static_cast<Index>(part.targets_of(i)[0]) / 40];
    EXPECT_THAT(per_decile, ::testing::Each(::testing::AllOf(::testing::Ge(7), ::testing::Le(9))));
    EXPECT_LE(std::abs(target_statistics(part)[1].known - 8), 2);
  }
}

TEST(Folds, DoNotDependOnTheOrderOfTheColumns) {
  ImageSet set = numbered_images({60});
  ImageSet swapped = set;
  std::vector<double> values;
  for (Index i = 0; i < 60; ++i)
    values.insert(values.end(), {i % 3 == 0 ? 1.0 : 0, i < 20 ? 1.0 : 0});
  for (const Task task : {Task::multilabel, Task::regression}) {
    give_targets(set, task, TargetNaming::columns, {"a", "b"}, values);
    std::vector<double> others(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) others[i] = values[i ^ 1U];
    give_targets(swapped, task, TargetNaming::columns, {"b", "a"}, others);
    EXPECT_EQ(images_in(hold_out_fold(set, {2, 7}).validation.value()),
              images_in(hold_out_fold(swapped, {2, 7}).validation.value()));
  }
}

TEST(EpochOrder, UniformIsThePlainShuffle) {
  EXPECT_EQ(epoch_order(numbered_images({30, 3}), Sampling::uniform, 5, 2),
            shuffled_order(33, 5, 2));
}

TEST(EpochOrder, BalancedIsEvenWithinAnEpochAndOverAnyRunOfThem) {
  const std::vector<Index> per_class{50, 0, 7, 1, 12};
  ImageSet set = numbered_images(per_class);
  set.labels.push_back(no_label);
  const auto expect_even = [&](const std::vector<Index>& visits) {
    std::map<Index, std::vector<Index>> by_class;
    for (Index i = 0; i + 1 < set.size(); ++i) by_class[set.labels[i]].push_back(visits[i]);
    const auto total = [](const auto& entry) {
      return std::reduce(entry.second.begin(), entry.second.end());
    };
    EXPECT_LE(spread_over(by_class, total), 1);
    for (const auto& entry : by_class) EXPECT_LE(spread_over(entry.second, std::identity()), 1);
    EXPECT_EQ(visits.back(), 0);
  };
  std::vector<Index> so_far(set.size());
  for (Index epoch = 3; epoch < 12; ++epoch) {
    const std::vector<Index> order = epoch_order(set, Sampling::balanced, 1, epoch);
    ASSERT_EQ(std::ssize(order), set.size());
    EXPECT_EQ(order, epoch_order(set, Sampling::balanced, 1, epoch));
    EXPECT_NE(order, epoch_order(set, Sampling::balanced, 2, epoch));
    std::vector<Index> visits(set.size());
    for (const Index entry : order) {
      EXPECT_EQ(entry / set.size(), visits[entry % set.size()]++);
      ++so_far[entry % set.size()];
    }
    expect_even(visits);
    expect_even(so_far);
  }
}

TEST(EpochOrder, BalancedTakesEachLabelAndNoLabelAsAClass) {
  ImageSet set = numbered_images({60});
  std::vector<double> values(120);
  // Image 0 has both labels, image 1 only the rare one, and the last ten have none.
  for (Index i = 0; i < 50; ++i) values[2 * i] = i == 1 ? 0 : 1;
  values[1] = values[3] = 1;
  give_targets(set, Task::multilabel, TargetNaming::columns, {"common", "rare"}, values);
  std::vector<Index> visits(60);
  for (const Index entry : epoch_order(set, Sampling::balanced, 0, 0)) ++visits[entry % 60];
  EXPECT_THAT(visits[0], ::testing::AnyOf(10, 11));
  EXPECT_EQ(visits[1], 10);
  EXPECT_THAT(std::vector(visits.begin() + 50, visits.end()), ::testing::Each(2));
}

}  // namespace
}  // namespace residua::testing
