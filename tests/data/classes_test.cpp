#include "data/classes.h"

#include <set>

#include "data/class_matching.h"
#include "data/split.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

ImageSet with_numbers(std::vector<std::int32_t> labels) {
  ImageSet set{"set", "", std::move(labels)};
  set.name = [](Index i) { return std::to_string(i); };
  number_classes(set, Numbering::Basis::guess);
  return set;
}

ImageSet settled(std::vector<std::int32_t> labels, std::optional<Index> first = {}) {
  Splits splits{with_numbers(std::move(labels)), {}};
  settle_first_label(splits, first);
  return splits.train.value();
}

TEST(Classes, MatchByNameOrElseByOrderAgainstBareNumbers) {
  ImageSet set{"set", "", {0, 1}, {"cat", "dog"}};
  EXPECT_THAT(error_from(ErrorKind::data, [&] { adopt_classes(set, {"cat", "cow"}, {"w"}); }),
              HasSubstr("\"dog\" is not among the 2 classes of w"));
  EXPECT_THROW(adopt_classes(set, numbered_classes(3), {"w"}), Error);
  adopt_classes(set, numbered_classes(2), {"w"});
  EXPECT_THAT(set.labels, ElementsAre(0, 1));
}

TEST(Classes, LabelsFromZeroAndFromOneAreToldApart) {
  EXPECT_THAT(settled({0, 2}).labels, ElementsAre(0, 2));
  EXPECT_THAT(settled({1, 3}).labels, ElementsAre(0, 2));
  EXPECT_THAT(settled({1, 3}).classes, ElementsAre("1", "2", "3"));
  EXPECT_THAT(settled({1, 3}, 0).labels, ElementsAre(1, 3));
  EXPECT_THAT(error_from(ErrorKind::data, [] { settled({1, 0}, 1); }), HasSubstr("--first-label"));

  Splits splits{settled({1, 2}), settled({0})};
  settle_first_label(splits, {});
  EXPECT_THAT(splits.train.value().labels, ElementsAre(1, 2));
  EXPECT_THAT(splits.train.value().classes, ElementsAre("0", "1", "2"));
}

TEST(Classes, AMissingFirstClassShiftsNothingUnlessTheWeightsCannotKnow) {
  ImageSet set = settled({1, 2});
  adopt_classes(set, numbered_classes(3), {"ours"});
  EXPECT_THAT(set.labels, ElementsAre(1, 2));
  EXPECT_EQ(set.numbering.value().first, 0);
  set = settled({1, 2});
  const ClassOwner anonymous{"torchvision's", /*anonymous=*/true};
  EXPECT_THAT(
      error_from(ErrorKind::data, [&] { adopt_classes(set, numbered_classes(3), anonymous); }),
      HasSubstr("--first-label 0 or --first-label 1"));
  for (const Index first : {0, 1}) {
    set = settled({1, 2}, first);
    adopt_classes(set, numbered_classes(3), anonymous);
    EXPECT_THAT(set.labels, ElementsAre(1 - first, 2 - first));
  }
  set = settled({1, 3});
  adopt_classes(set, numbered_classes(3), anonymous);
  EXPECT_THAT(set.labels, ElementsAre(0, 2));
}

TEST(Classes, FoldersAreOrderedAsTheLibraryOfTheWeightsOrdersThem) {
  const auto labels_for = [](const ClassOwner& owner) {
    ImageSet set{"set", "", {0, 1, 2, 3}, {"Zone", "grade10", "grade2", "grade9"}};
    adopt_classes(set, numbered_classes(4), owner);
    return set.labels;
  };
  using enum ClassOrder;
  EXPECT_THAT(labels_for({"w", true, automatic, sorted}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(labels_for({"w", true, automatic, natural}), ElementsAre(3, 2, 0, 1));
  EXPECT_THAT(labels_for({"w", true, sorted, natural}), ElementsAre(0, 1, 2, 3));
}

TEST(Classes, AnEmptyFolderKeepsItsPlaceAmongClassesWithoutNames) {
  ImageSet set{"set", "", {0, 1}, {"ant", "cow"}};
  set.empty_folders = {"bee"};
  EXPECT_THAT(adopt_classes(set, numbered_classes(3), {"w", true}).names,
              ElementsAre("ant", "bee", "cow"));
  EXPECT_THAT(set.labels, ElementsAre(0, 2));
}

TEST(Classes, SomeOfImageNetsSynsetsOrNamesFindTheirPlaces) {
  for (const auto& names :
       {std::vector<std::string>{"n01440764", "n03888257"}, {"tench", "parachute"}}) {
    ImageSet set{"set", "", {0, 1}, names};
    adopt_classes(set, numbered_classes(1000), {"w", true});
    EXPECT_THAT(set.labels, ElementsAre(0, 701));
  }
  EXPECT_EQ(imagenet_class_names().at(945), "bell pepper");
}

TEST(Classes, SparseIdsBecomeNamesAndAreNeverPositions) {
  Splits splits{settled({11, 75000, 44}), settled({44, 12})};
  name_classes_by_sparse_ids(splits);
  const ImageSet& train = splits.train.value();
  EXPECT_THAT(train.classes, ElementsAre("11", "12", "44", "75000"));
  EXPECT_THAT(train.labels, ElementsAre(0, 3, 2));
  adopt_classes(splits.validation.value(), train.classes, {"w"});
  EXPECT_THAT(splits.validation.value().labels, ElementsAre(2, 1));
  ImageSet other = settled({0, 2});
  EXPECT_THROW(adopt_classes(other, train.classes, {"w"}), Error);
}

TEST(Split, HoldsOutAShareOfEachClassOrWholeGroups) {
  std::vector<std::int32_t> labels(100, 1);
  std::fill_n(labels.begin(), 20, 0);
  ImageSet set = with_numbers(labels);
  const ImageSet held = hold_out(set, 0.25).validation.value();
  EXPECT_EQ(held.size(), 25);
  EXPECT_EQ(std::ranges::count(held.labels, 0), 5);

  for (int i = 0; i < 100; ++i) set.groups.push_back(i % 10);
  const Splits splits = hold_out(set, 0.3);
  EXPECT_EQ(splits.validation.value().size(), 30);
  std::set<std::string> names;
  for (const ImageSet& part : {splits.train.value(), splits.validation.value()}) {
    EXPECT_EQ(std::ssize(std::set(part.groups.begin(), part.groups.end())), part.size() / 10);
    for (Index i = 0; i < part.size(); ++i) names.insert(part.name(i));
  }
  EXPECT_EQ(names.size(), 100U);
}

}  // namespace
}  // namespace residua::testing
