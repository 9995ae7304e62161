#include "support/helpers.h"
#include "train/config_file.h"
#include "train/options.h"

namespace residua::testing {
namespace {

RunConfig read(const std::string& yaml, Task task = Task::train) {
  const ScratchFolder scratch;
  return read_config_file(scratch.write("run.yaml", yaml), task);
}

TEST(Config, SurvivesSavingWithAwkwardText) {
  RunConfig config;
  config.lr = 0.1 + 0.2;
  config.augment = Augment::crop_flip;
  config.deterministic = true;
  config.out = "not saved";
  for (const char* path : {"a: b # c", "null", "~", " é\"\n", "[1]"}) {
    config.data = path;
    const RunConfig again = read(config_as_yaml(config));
    EXPECT_EQ(again.data, config.data);
    EXPECT_EQ(again.lr, config.lr);
    EXPECT_EQ(again.augment, config.augment);
    EXPECT_EQ(again.deterministic, true);
    EXPECT_EQ(again.out, std::nullopt);
  }
}

TEST(Config, ReadsFilesAsPeopleSaveThem) {
  const RunConfig config =
      read("\xef\xbb\xbf# mine\r\n---\r\n\r\nBatch_Size: '8'\r\nschedule: Step\r\n");
  EXPECT_EQ(config.batch_size, 8);
  EXPECT_EQ(config.schedule, Decay::step);
  EXPECT_EQ(read("epochs: 3", Task::bench).epochs, std::nullopt);
}

TEST(Config, NamesTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"lr: 1\nepocs: 2", "line 2: epocs: no such option. Did you mean epochs?"},
      {"lr: 0,1", "line 1: lr 0,1: expected a number"},
      {"lr: 1\nlr: 2", "given twice"},
      {"lr:", "needs one plain value"},
      {"lr: [1", "not valid YAML"},
      {"lr=1", "expected one set of options"},
      {"lr: 1\n---\nlr: 2", "expected one set of options"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_from(ErrorKind::usage, [&] { read(entry.first); }), HasSubstr(entry.second));
  }
}

TEST(Config, AnotherOptimizerOrScheduleDropsTheOldOnesOptions) {
  RunConfig config = read(
      "optimizer: kfac\nkfac-placement: hybrid\nkfac-worker-fraction: 0.5\nnesterov: "
      "yes\nschedule: step\ndecay-epochs: [1, 2]");
  override_config(config, read("optimizer: sgd\nschedule: cosine"));
  check_options_have_effect(config);
  EXPECT_EQ(config.nesterov, true);
  override_config(config, read("beta2: 0.9"));
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { check_options_have_effect(config); }),
              HasSubstr("--beta2 belongs to --optimizer adam or"));
}

TEST(Config, EveryRecipeIsWellFormed) {
  ASSERT_EQ(built_in_recipes().size(), 6U);
  for (const Recipe& recipe : built_in_recipes()) {
    const RunConfig config = read_config_file(recipe.name, Task::train);
    check_options_have_effect(config);
    EXPECT_TRUE(config.auto_precision);
    if (recipe.name == "peak") continue;  // It trains nothing.
    EXPECT_GT(config.epochs, 0);
    EXPECT_THAT(std::string(recipe.yaml), HasSubstr("Published: "));
  }
  EXPECT_EQ(read_config_file("mlperf-lars", Task::train).target_accuracy, 0.759);
}

TEST(Config, AutoAndAValueReplaceEachOther) {
  RunConfig config = read_config_file("peak", Task::bench);
  override_config(config, read("global-batch-size: 4\nprecision: bf16"));
  EXPECT_FALSE(config.auto_batch_size || config.auto_precision);
  EXPECT_EQ(config.precision, Precision::bf16);
  override_config(config, read("batch-size: Auto\nprecision: AUTO"));
  EXPECT_TRUE(config.auto_batch_size && config.auto_precision);
  EXPECT_FALSE(config.precision || config.global_batch_size);
}

TEST(Config, FlagsWinEvenUnderAnotherName) {
  RunConfig config = read("batch-size: 8\nsteps: 5\nlr: 1\nmomentum: 0.5");
  override_config(config, read("global-batch-size: 4\nepochs: 2\nlr: 2"));
  EXPECT_EQ(config.batch_size, std::nullopt);
  EXPECT_EQ(config.steps, std::nullopt);
  EXPECT_EQ(config.lr, 2);
  EXPECT_EQ(config.momentum, 0.5);
}

}  // namespace
}  // namespace residua::testing
