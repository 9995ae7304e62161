#include "data/loader.h"

#include <atomic>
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
  set.read = [=](Index i) {
    const std::string jpeg =
        i == damaged_image ? "junk" : encode_jpeg(noise_image(12 + 9 * (i % 2), 30, 3, i), 90);
    return Bytes(jpeg.begin(), jpeg.end());
  };
  set.name = [](Index i) { return fmt::format("image {}", i); };
  return set;
}

LoaderOptions options(Index batch_size, bool training) {
  LoaderOptions chosen{.preprocessing = {8, 8, 3, 1, {}}, .sharding = {batch_size}, .seed = 7};
  if (training) chosen.augmentation = {.crop = Augment::imagenet, .colour_jitter = 0.2, .mixup = 1};
  return chosen;
}

std::vector<int> epoch_of(Loader& loader, Index epoch) {
  std::vector<int> labels;
  for (Index step = 0; step < loader.batches_per_epoch(); ++step) {
    const Batch& batch = loader.load(epoch * loader.batches_per_epoch() + step);
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      if (batch.weights[slot] > 0) labels.push_back(batch.labels[slot]);
    }
  }
  return labels;
}

TEST(Loader, ScoringSeesEachImageOnceAtAnyBatchSizeAndRankCount) {
  const ImageSet set = numbered_images(11);
  for (Index batch_size = 1; batch_size <= 13; ++batch_size) {
    for (const Index ranks : {1, 3, 12}) {
      std::vector<int> seen;
      for (Index rank = 0; rank < ranks; ++rank) {
        LoaderOptions dealt = options(batch_size, false);
        dealt.sharding = {batch_size, rank, ranks};
        Loader loader(set, dealt);
        std::ranges::copy(epoch_of(loader, 0), std::back_inserter(seen));
      }
      EXPECT_THAT(seen, ::testing::UnorderedElementsAreArray(set.labels));
    }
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

TEST(Loader, ABatchDependsOnNeitherThreadsNorCacheNorRanks) {
  const ImageSet set = numbered_images(40);
  LoaderOptions plain = options(18, true);
  plain.cache_bytes = 0;
  set_thread_count(1);
  const Batch expected = Loader(set, plain).load(3);
  EXPECT_GT(expected.partners[0].share, 0);
  EXPECT_EQ(expected.partners[0].label, expected.labels[1]);

  set_thread_count(3);
  for (const Index ranks : {1, 2, 6}) {
    Bytes pixels;
    for (Index rank = 0; rank < ranks; ++rank) {
      LoaderOptions other = options(18, true);
      other.sharding = {18 / ranks, rank, ranks};
      other.decode_ahead = rank % 2 == 0;
      if (ranks == 2) other.cache_bytes = 1 << 20;
      Loader loader(set, other);
      epoch_of(loader, 0);
      std::ranges::copy(loader.load(3).pixels, std::back_inserter(pixels));
    }
    EXPECT_EQ(pixels, expected.pixels) << ranks;
  }
}

TEST(Loader, ABatchStaysWhileTheNextIsLoaded) {
  const ImageSet set = numbered_images(40);
  LoaderOptions ahead = options(4, true);
  ahead.decode_ahead = true;
  Loader loader(set, ahead);
  const Batch* last = &loader.load(0);
  for (const Index step : {1, 2, 9, 10, 3, 3, 4}) {
    const Bytes before = last->pixels;
    const Batch* next = &loader.load(step);
    EXPECT_EQ(last->pixels, before);
    ASSERT_NE(next, last);
    last = next;
  }
}

TEST(Loader, ACachedSetIsReadOnce) {
  for (const std::optional<Index> budget : {std::optional<Index>(), {0}, {1 << 20}}) {
    ImageSet set = numbered_images(12);
    std::atomic<int> reads = 0;
    set.read = [&, read = set.read](Index i) {
      ++reads;
      return read(i);
    };
    LoaderOptions cached = options(4, false);
    cached.cache_bytes = budget;
    Loader loader(set, cached);
    for (int pass = 0; pass < 3; ++pass) epoch_of(loader, 0);
    EXPECT_EQ(reads, budget == 0 ? 36 : 12);
  }
}

TEST(Loader, SkipsADamagedImageUpToTheLimitAndMovesNoOther) {
  const ImageSet set = numbered_images(8, 2);
  LoaderOptions tolerant = options(4, true);
  Loader strict(set, tolerant);
  EXPECT_THAT(error_from(ErrorKind::data, [&] { epoch_of(strict, 0); }),
              HasSubstr("--max-bad-images"));

  std::vector<std::string> warnings;
  tolerant.max_bad_images = 1;
  tolerant.warn = [&](const std::string& text) { warnings.push_back(text); };
  Loader loader(set, tolerant);
  const ImageSet intact = numbered_images(8);
  Loader unharmed(intact, tolerant);
  for (const Index epoch : {0, 1}) {
    std::vector<int> expected = epoch_of(unharmed, epoch);
    std::erase(expected, 2);
    EXPECT_EQ(epoch_of(loader, epoch), expected);
  }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("skipping image 2: not a JPEG")));
  EXPECT_THAT(loader.skipped(), ElementsAre(2));
}

}  // namespace
}  // namespace residua::testing
