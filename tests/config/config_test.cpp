#include "config/config_file.h"
#include "config/defaults.h"
#include "data/synthetic.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Request read(const std::string& yaml, Command command = Command::train) {
  const ScratchFolder scratch;
  return read_config_file(scratch.write("run.yaml", yaml), command);
}

RunSettings resolved(const Request& request) {
  const Splits data{synthetic_set(1000), std::nullopt};
  return resolve_settings(request, {data, {"resnet20", {}, {32, 32, 3, 1, {}}}});
}

TEST(Config, SurvivesSavingWithAwkwardText) {
  RunSettings settings = resolved(read("deterministic: yes\nout: not saved"));
  settings.schedule.lr = 0.1 + 0.2;
  for (const char* path : {"a: b # c", "null", "~", " é\"\n", "[1]"}) {
    settings.data.path = path;
    const RunSettings again = settings_of(read(config_as_yaml(settings)));
    EXPECT_EQ(again.data.path, path);
    EXPECT_EQ(again.schedule.lr, settings.schedule.lr);
    EXPECT_EQ(again.augmentation.crop, Augment::crop_flip);
    EXPECT_TRUE(again.device.deterministic);
    EXPECT_EQ(again.output.out, "");
  }
}

TEST(Config, ASavedFileHoldsEveryChoiceAndResolvesToTheSame) {
  for (const char* yaml :
       {"seed: 3", "optimizer: lars", "optimizer: kfac\nkfac-damping-epochs: 1",
        "optimizer: rmsprop\nschedule: exponential", "schedule: one-cycle\naugment: imagenet",
        "schedule: step\ndecay-epochs: 1\ndecay-rates: 0.5\neval-at-steps: 3"}) {
    RunSettings settings = resolved(read(yaml));
    settings.batch.global_size = unset;
    const std::string saved = config_as_yaml(settings);
    for (const Option& option : all_options()) {
      if (!option.has(trait::affects_result) || !option.in_effect(settings) ||
          !option.alternative.empty())
        continue;
      EXPECT_THAT(saved, ::testing::ContainsRegex("\n(# )?" + option.name + ": ")) << yaml;
    }
    EXPECT_THAT(saved, HasSubstr("\nmean: 0.485,0.456,0.406\n"));
    check_request(read(saved));
    RunSettings again = resolved(read(saved));
    again.batch.global_size = unset;
    EXPECT_EQ(config_as_yaml(again), saved);
  }
}

TEST(Config, EveryOptionHasAMemberOfItsOwnAndHelpThatStandsAlone) {
  std::set<const void*> members;
  std::set<std::string> earlier;
  for (const Option& option : all_options()) {
    EXPECT_TRUE(members.insert(option.type.member).second) << option.name;
    EXPECT_TRUE(option.owner.empty() || earlier.contains(option.owner)) << option.name;
    EXPECT_TRUE(earlier.insert(option.name).second) << option.name;
    EXPECT_GE(std::ranges::count(option.help, ' '), 3) << option.name;
  }
}

TEST(Config, ReadsFilesAsPeopleSaveThem) {
  const RunSettings settings =
      settings_of(read("\xef\xbb\xbf# mine\r\n---\r\n\r\nBatch_Size: '8'\r\nschedule: Step\r\n"));
  EXPECT_EQ(settings.batch.size, 8);
  EXPECT_EQ(settings.schedule.decay, Decay::step);
  EXPECT_FALSE(read("epochs: 3", Command::bench).has("epochs"));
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
  Request request = read(
      "optimizer: kfac\nkfac-placement: hybrid\nkfac-worker-fraction: 0.5\nnesterov: "
      "yes\nschedule: step\ndecay-epochs: [1, 2]");
  request.override_with(read("optimizer: sgd\nschedule: cosine"));
  EXPECT_TRUE(resolved(request).optimizer.nesterov);
  request.override_with(read("beta2: 0.9"));
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { resolved(request); }),
              HasSubstr("--beta2 belongs to --optimizer adam or"));
}

TEST(Config, EveryRecipeIsWellFormed) {
  ASSERT_EQ(built_in_recipes().size(), 6U);
  for (const Recipe& recipe : built_in_recipes()) {
    const Request request = read_config_file(recipe.name, Command::train);
    for (const Option& option : all_options())
      EXPECT_TRUE(!request.has(option.name) || request.gives_effect_to(option)) << option.name;
    EXPECT_TRUE(request.is_auto("precision"));
    if (recipe.name == "peak") continue;  // It trains nothing.
    EXPECT_TRUE(request.has("epochs"));
    EXPECT_THAT(std::string(recipe.yaml), HasSubstr("Published: "));
  }
  EXPECT_EQ(read_config_file("mlperf-lars", Command::train).text("target-accuracy"), "0.759");
}

TEST(Config, AutoAndAValueReplaceEachOther) {
  Request request = read_config_file("peak", Command::bench);
  request.override_with(read("global-batch-size: 4\nprecision: bf16"));
  EXPECT_FALSE(request.has("batch-size"));
  EXPECT_EQ(request.text("precision"), "bf16");
  request.override_with(read("batch-size: Auto\nprecision: AUTO"));
  EXPECT_TRUE(request.is_auto("batch-size") && request.is_auto("precision"));
  EXPECT_FALSE(request.has("global-batch-size"));
}

TEST(Config, FlagsWinEvenUnderAnotherName) {
  Request request = read("batch-size: 8\nsteps: 5\nlr: 1\nmomentum: 0.5");
  request.override_with(read("global-batch-size: 4\nepochs: 2\nlr: 2"));
  EXPECT_FALSE(request.has("batch-size") || request.has("steps"));
  EXPECT_EQ(request.text("lr"), "2");
  EXPECT_EQ(request.text("momentum"), "0.5");
}

}  // namespace
}  // namespace residua::testing
