#include <fmt/format.h>

#include <set>

#include "base/random.h"
#include "base/text.h"
#include "support/program.h"

namespace residua::testing {
namespace {

using nlohmann::json;

constexpr const char* resumable_training =
    "train --data data --image-size 12 --batch-size 4 --epochs 3 --deterministic ";

class Resume : public ProgramTest {
 protected:
  Resume() { write_data(); }

  [[nodiscard]] static std::string into(const std::string& out) {
    return resumable_training + ("--out " + out);
  }

  void expect_as_unbroken(const std::string& out, const std::string& flags = "") const {
    const json whole = result_of(into("whole") + flags);
    const json resumed = result_of(into(out) + flags);
    for (const char* key : {"steps", "train_loss", "val_loss", "best_val_top1", "skipped_steps"}) {
      EXPECT_EQ(resumed[key], whole[key]) << key;
    }
    for (const std::string file : {"/model.safetensors", "/best.safetensors"}) {
      EXPECT_TRUE(scratch.read(out + file) == scratch.read("whole" + file)) << file;
    }
    EXPECT_EQ(lines_with_text(scratch.read(out + "/metrics.jsonl")).size(), 3U);
  }

  [[nodiscard]] std::vector<fs::path> checkpoints(const std::string& out) const {
    std::set<fs::path> files;
    for (const auto& entry : fs::directory_iterator(scratch.path() / out / "checkpoints"))
      files.insert(entry.path());
    return {files.begin(), files.end()};
  }
};

TEST_F(Resume, AfterEveryStepAsIfUnbroken) {
  const std::string flags = " --precision fp16 --accumulate 3 --mixup 0.4";
  for (int step = 1; step < 9; ++step) {
    const ProgramRun stopped = run(into("parts") + flags + " --time-limit 0 --json -");
    ASSERT_EQ(stopped.exit_code, 75) << stopped.err;
    ASSERT_EQ(json::parse(stopped.out)["steps"], step);
  }
  EXPECT_EQ(checkpoints("parts").size(), 3U);
  expect_as_unbroken("parts", flags);
}

TEST_F(Resume, AnotherFamilyWithRandomMasksAsIfUnbroken) {
  const std::string flags = " --model mobilenetv3_small_050 --dropout 0.2 --drop-path 0.3";
  ASSERT_EQ(run(into("parts") + flags + " --time-limit 0").exit_code, 75);
  ASSERT_EQ(run(into("parts") + " --time-limit 0").exit_code, 75);
  expect_as_unbroken("parts", flags);
}

class ResumeWith : public Resume, public ::testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(Every, ResumeWith,
                         ::testing::Values("sgd", "lars", "adam --precision fp16",
                                           "adamw --ema 0.9", "rmsprop",
                                           "kfac --kfac-factor-interval 2 --kfac-inverse-interval "
                                           "9 --kfac-skip layer3 --precision fp16"),
                         [](const auto& test) { return std::string(split(test.param, ' ')[0]); });

TEST_P(ResumeWith, AfterBeingKilledAtRandomMoments) {
  const std::string flags = fmt::format(" --optimizer {}", GetParam());
  ASSERT_EQ(run(into("parts") + flags + " --time-limit 0").exit_code, 75) << scratch.read(".err");
  Random random(1, Purpose::checking);
  int code = 1;
  for (int attempt = 0; code != 0; ++attempt) {
    code = run(into("parts") + flags + " --checkpoint-every 1",
               fmt::format("timeout -s KILL {}", random.uniform(0.05, 0.25 + 0.03 * attempt)))
               .exit_code;
    ASSERT_TRUE(code == 0 || code == 137 || code == -1) << scratch.read(".err");
  }
  expect_as_unbroken("parts", flags);
}

TEST_F(Resume, FallsBackFromADamagedCheckpoint) {
  for (int step = 0; step < 2; ++step) std::ignore = run(into("parts") + " --time-limit 0");
  const fs::path newest = checkpoints("parts").back();
  std::string bytes = scratch.read(newest);
  bytes[bytes.size() / 2] ^= 1;
  scratch.write(newest, bytes);
  const ProgramRun done = run(into("parts"));
  EXPECT_THAT(done.err, HasSubstr("checksum is wrong. Going back"));
  EXPECT_THAT(done.out, HasSubstr("3 epochs, 27 steps"));
  EXPECT_THAT(done.out, HasSubstr("after step 1\n"));
  expect_as_unbroken("parts");
  for (const fs::path& file : checkpoints("parts")) fs::resize_file(file, 100);
  EXPECT_THAT(run(into("parts")).err, HasSubstr("No checkpoint is intact"));
}

TEST_F(Resume, AFullDiskHarmsNoEarlierCheckpoint) {
  std::ignore = run(into("parts") + " --time-limit 0");
  const ProgramRun full = run(into("parts") + " --time-limit 0", "trap '' XFSZ; ulimit -f 500;");
  EXPECT_EQ(full.exit_code, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write"));
  EXPECT_EQ(checkpoints("parts").size(), 1U);
  expect_as_unbroken("parts");
}

TEST_F(Resume, OnlyTheSameRecipeAndData) {
  std::ignore = run(into("run") + " --time-limit 0");
  expect_error(into("run") + " --lr 0.5", 2, "and 0.5 now");
  expect_error(into("run") + " --batch-size 6", 2, "global-batch-size is 4 there and 6 now");
  fs::rename(scratch.path() / "data", scratch.path() / "moved");
  const std::string elsewhere =
      into("run") + " --data moved --threads 1 --time-limit 1h30m --checkpoint-every 1epoch";
  const json finished = result_of(elsewhere);
  EXPECT_EQ(finished["steps"], 27);
  const auto written = fs::last_write_time(scratch.path() / "run/model.safetensors");
  EXPECT_EQ(result_of(elsewhere)["val_loss"], finished["val_loss"]);
  EXPECT_EQ(fs::last_write_time(scratch.path() / "run/model.safetensors"), written);
  fs::remove(scratch.path() / "moved/train/red/0.png");
  expect_error(elsewhere, 2, "the training split is 36 images");
}

TEST_F(Resume, TakesWhatIsLeftOutFromTheCheckpoint) {
  const std::string flags =
      " --precision bf16 --accumulate 3 --optimizer adam --mixup 0.4 --val-images 5";
  ASSERT_EQ(run(into("parts") + flags + " --time-limit 0").exit_code, 75);
  const json resumed = result_of("train --out parts");
  EXPECT_EQ(resumed["precision"], "bf16");
  EXPECT_EQ(resumed["val_images"], 5);
  expect_as_unbroken("parts", flags);
  expect_error("train --out parts --mixup 0", 2, "mixup is 0.4 there and 0 now");
}

TEST_F(Resume, KeepsTheEarlierCheckpointsAndAccumulation) {
  const std::string train = "train --global-batch-size 12 --out run";
  result_of(train +
            " --data data --image-size 12 --steps 4 --accumulate 3 --checkpoint-every 1 "
            "--keep-checkpoints 9");
  EXPECT_EQ(result_of(train + " --steps 6 --extend")["batch_size"], 4);
  EXPECT_EQ(result_of("train --out run --batch-size 4 --steps 7 --extend")["global_batch_size"],
            12);
  EXPECT_EQ(checkpoints("run").size(), 7U);
}

TEST_F(Resume, ABatchSizeReplacesTheEarlierAccumulation) {
  ASSERT_EQ(run(into("run") + " --accumulate 3 --time-limit 0").exit_code, 75);
  EXPECT_EQ(result_of("train --out run --batch-size 12")["global_batch_size"], 12);
}

TEST_F(Resume, ExtendKeepsTheWarmUpThatTheFirstLengthChose) {
  const std::string train = "train --data data --image-size 12 --batch-size 12 --out run --epochs ";
  result_of(train + "2");
  expect_error(train + "4", 2, "epochs is 2 there and 4 now. Add --extend");
  EXPECT_EQ(result_of(train + "4 --extend")["steps"], 12);
  EXPECT_THAT(scratch.read("run/config.yaml"),
              ::testing::AllOf(HasSubstr("\nepochs: 4\n"), HasSubstr("\nwarmup-epochs: 0.2\n")));
}

TEST_F(Resume, AHandWrittenConfigInTheFolderIsKept) {
  scratch.write("run/config.yaml", "lr: 0.2  # mine\n");
  result_of(into("run") + " --config run/config.yaml");
  EXPECT_EQ(scratch.read("run/config.yaml.orig"), "lr: 0.2  # mine\n");
}

TEST_F(Resume, ASecondLiveJobIsRefused) {
  scratch.write("run/.lock", "");
  const ProgramRun second = run(into("run"), "flock run/.lock");
  EXPECT_EQ(second.exit_code, 2);
  EXPECT_THAT(second.err, HasSubstr("another job is training there"));
}

}  // namespace
}  // namespace residua::testing
