// What release 0.1.0 wrote, as record.py recorded it. Every later version must keep its flags, JSON
// keys and exit codes, open its results, and resume its runs to the weights that it reached.
#include <residua/residua.h>

#include <set>

#include "base/text.h"
#include "released/tiny_network.h"
#include "support/program.h"
#include "train/run_folder.h"
#include "weights/safetensors.h"

namespace residua::testing {
namespace {

void collect_key_paths(const nlohmann::json& value, const std::string& path,
                       std::set<std::string>& paths) {
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) {
    const std::string inner = path + (value.is_array() ? "[]" : "." + item.key());
    paths.insert(inner);
    collect_key_paths(item.value(), inner, paths);
  }
}

// Another kind of processor rounds differently, so the weights are not compared bit for bit.
void expect_same_weights(const fs::path& file, const fs::path& expected_file,
                         float tolerance = 1e-5F) {
  const auto actual = SafetensorsFile::read(file);
  const auto expected = SafetensorsFile::read(expected_file);
  for (const auto& [name, entry] : expected.entries())
    EXPECT_THAT(actual.values(name),
                ::testing::Pointwise(::testing::FloatNear(tolerance), expected.values(name)))
        << name;
  for (const char* key : {"residua.model", "residua.classes", "residua.preprocessing"})
    EXPECT_EQ(actual.metadata().at(key), expected.metadata().at(key));
}

class Released : public ProgramTest {
 protected:
  void SetUp() override {
    fs::copy(RESIDUA_RELEASED_FILES, scratch.path(), fs::copy_options::recursive);
    recorded = nlohmann::json::parse(scratch.read("interface.json"));
  }

  [[nodiscard]] fs::path at(const std::string& name) const { return scratch.path() / name; }

  /// `words` are settings as in "epochs=4 lr=0.1".
  void resume(const std::string& run, const std::string& words) const {
    Settings settings{{"out", at(run)}, {"checkpoint-every", "1"}, {"keep-checkpoints", "99"}};
    for (const std::string_view word : split(words, ' '))
      settings[std::string(split(word, '=')[0])] = split(word, '=')[1];
    train(tiny_network, Dataset::training(at("data")), Dataset::validation(at("data")), settings);
    EXPECT_EQ(*RunFolder{at(run)}.checkpoint_steps().begin(), 6) << "it started again";
    EXPECT_EQ(lines_with_text(scratch.read(run + "/metrics.jsonl")).size(), 4U);
    expect_same_weights(at(run + "/model.safetensors"), at(run + ".safetensors"),
                        run == "kfac" ? 1e-4F : 1e-5F);
  }

  nlohmann::json recorded;
};

TEST_F(Released, NoFlagIsLost) {
  for (const auto& command : recorded["flags"].items()) {
    const std::string help = run(command.key() + " --help").out;
    const std::string flags = command.value();
    for (const std::string_view flag : split(flags, ' '))
      EXPECT_THAT(help, ::testing::ContainsRegex(fmt::format("\n +(-[a-zA-Z]+, *)?{}[ ,\n]", flag)))
          << command.key();
  }
}

TEST_F(Released, NoJsonKeyOrExitCodeIsLost) {
  for (const nlohmann::json& call : recorded["calls"]) {
    const std::string arguments = call["arguments"];
    const ProgramRun ran = run(arguments + " --json -");
    // Version 0.1.0 passed the all-reduce of one rank, which measures nothing.
    const int exit_code =
        arguments.starts_with("bench --allreduce") ? 5 : call["exit_code"].get<int>();
    EXPECT_EQ(ran.exit_code, exit_code) << arguments << "\n" << ran.err;
    std::set<std::string> paths{""};
    collect_key_paths(nlohmann::json::parse(ran.out, nullptr, false), "", paths);
    const std::string keys = call["keys"];
    for (const std::string_view key : split(keys, ' '))
      EXPECT_TRUE(paths.contains(std::string(key))) << arguments << " lacks " << key;
  }
}

TEST_F(Released, RunsResumeWithTheirOwnSettings) {
  for (const auto& entry : recorded["library_runs"].items()) resume(entry.key(), entry.value());
}

TEST_F(Released, RunsResumeWithTheSettingsInTheirCheckpoints) {
  resume("sgd-mixup", "device=cpu");
  resume("adam-ema-fp16", "device=reference");
  resume("kfac", "device=cpu");
}

TEST_F(Released, ARunRefusesAnOptionThatItDidNotHave) {
  for (const char* other : {"cutmix=1", "mean=0.5", "flip=none", "decay-factor=0.5"}) {
    EXPECT_THAT(error_from(ErrorKind::usage, [&] { resume("sgd-mixup", other); }),
                HasSubstr("already holds another run"));
  }
  resume("sgd-mixup", "device=cpu cutmix=0 decay-factor=0.1");
}

TEST_F(Released, FineTuningResumesFromItsCommandAndFromItsConfigFile) {
  fs::copy(at("fine-tune"), at("twin"), fs::copy_options::recursive);
  result_of(recorded["fine_tune"].get<std::string>() + " --out fine-tune");
  result_of("train --config twin/config.yaml --data data --weights start.safetensors --out twin");
  for (const char* folder : {"fine-tune", "twin"}) {
    EXPECT_THAT(RunFolder{at(folder)}.checkpoint_steps(), ElementsAre(6, 16));
    expect_same_weights(at(folder) / "model.safetensors", at("fine-tune.safetensors"));
  }
}

TEST_F(Released, AConfigFileRepeatsItsRun) {
  result_of(
      "train --config fine-tune/config.yaml --data data --weights start.safetensors --out new");
  expect_same_weights(at("new/model.safetensors"), at("fine-tune.safetensors"));
}

TEST_F(Released, ResultsOpenAndCompareWithNewOnes) {
  const std::string fresh =
      run("bench --model resnet20 --image-size 8 --batch-size 4 --device cpu --steps 20 --json -")
          .out;
  scratch.write("new.json", fresh);
  // The verdict depends on the machine, but the two must be taken for the same work.
  EXPECT_THAT(run("compare bench.json new.json").exit_code, ::testing::AnyOf(0, 4, 5));
  EXPECT_THAT(run("diagnose --from diagnosis --baseline diagnosis/diagnosis.json").exit_code,
              ::testing::AnyOf(0, 5));
  EXPECT_EQ(run("report bench.json diagnosis sgd-mixup").exit_code, 0);
}

TEST_F(Released, TheFirstCheckpointsOfFormatOneResume) {
  const auto train_into = [&](const std::string& out) {
    return train(tiny_network, Dataset::sample_training(), std::nullopt,
                 {{"steps", "4"},
                  {"batch-size", "16"},
                  {"device", "cpu"},
                  {"checkpoint-every", "1"},
                  {"keep-checkpoints", "9"},
                  {"out", at(out)}});
  };
  const RunFolder resumed{at("resumed")};
  scratch.write(resumed.checkpoint(2), scratch.read("checkpoint-1.safetensors"));
  const TrainResult result = train_into("resumed");
  EXPECT_FALSE(fs::exists(resumed.checkpoint(1)));

  const TrainResult unbroken = train_into("unbroken");
  EXPECT_NEAR(result.train_loss, unbroken.train_loss, 1e-5);
  expect_same_weights(result.weights, unbroken.weights);
  EXPECT_EQ(Classifier(at("checkpoint-1.safetensors"), tiny_network).classes().front(),
            "T-shirt/top");
}

}  // namespace
}  // namespace residua::testing
