#include "data/loader.h"

#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

/// Each image's label is its position.
ImageSet numbered_images(Index count, Index damaged_image = -1) {
  ImageSet set;
  set.labels.resize(count);
  std::iota(set.labels.begin(), set.labels.end(), 0);
  set.load = [=](Index i) {
    if (i == damaged_image) fail_data("image {} is damaged.", i);
    return noise_image(12, 12, 3, i);
  };
  return set;
}

LoaderOptions options(Index batch_size, bool training) {
  return {{8, 8, 3, 1, {}},         batch_size, training, Augment::imagenet, 7, 0,
          [](const std::string&) {}};
}

std::vector<int> epoch_of(Loader& loader, Index epoch) {
  std::vector<int> labels;
  for (Index step = 0; step < loader.steps_per_epoch(); ++step) {
    const Batch& batch = loader.load(epoch * loader.steps_per_epoch() + step);
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      if (batch.weights[slot] > 0) labels.push_back(batch.labels[slot]);
    }
  }
  return labels;
}

TEST(Loader, ScoringSeesEachImageOnceAtAnyBatchSize) {
  const ImageSet set = numbered_images(11);
  for (Index batch_size = 1; batch_size <= 13; ++batch_size) {
    Loader loader(set, options(batch_size, false));
    EXPECT_EQ(epoch_of(loader, 0), set.labels);
  }
}

TEST(Loader, TrainingReshufflesEachEpoch) {
  const ImageSet set = numbered_images(20);
  Loader loader(set, options(5, true));
  const std::vector<int> first = epoch_of(loader, 0);
  EXPECT_THAT(first, ::testing::UnorderedElementsAreArray(set.labels));
  EXPECT_NE(epoch_of(loader, 1), first);
  EXPECT_EQ(epoch_of(loader, 0), first);
}

TEST(Loader, ABatchDoesNotDependOnTheThreads) {
  const ImageSet set = numbered_images(20);
  Loader loader(set, options(8, true));
  set_thread_count(1);
  const Bytes alone = loader.load(3).pixels;
  set_thread_count(3);
  EXPECT_EQ(loader.load(3).pixels, alone);
}

TEST(Loader, SkipsADamagedImageUpToTheLimitAndWarnsOnce) {
  const ImageSet set = numbered_images(4, 2);
  LoaderOptions tolerant = options(4, false);
  Loader strict(set, tolerant);
  EXPECT_THAT(error_from(ErrorKind::data, [&] { epoch_of(strict, 0); }),
              HasSubstr("--max-bad-images"));

  std::vector<std::string> warnings;
  tolerant.max_bad_images = 1;
  tolerant.warn = [&](const std::string& text) { warnings.push_back(text); };
  Loader loader(set, tolerant);
  for (const Index epoch : {0, 1}) EXPECT_THAT(epoch_of(loader, epoch), ElementsAre(0, 1, 3));
  EXPECT_THAT(warnings, ElementsAre("skipping image 2 is damaged."));
  EXPECT_EQ(loader.skipped_images(), 1);
}

}  // namespace
}  // namespace residua::testing
