#include "backend/cpu/cpu_backend.h"
#include "support/program.h"

namespace residua::testing {
namespace {

using Commands = ProgramTest;

TEST_F(Commands, TrainEvalAndPredictAgree) {
  write_data();
  const auto trained = train_briefly("run");
  EXPECT_EQ(trained["schema_version"], 1);
  EXPECT_EQ(trained["model"], "resnet20");
  EXPECT_EQ(trained["steps"], 45);
  EXPECT_EQ(trained["val_images"], 15);
  EXPECT_EQ(trained["val_top1"], 1);
  EXPECT_EQ(trained["skipped_images"], 0);
  EXPECT_LT(trained["train_loss"], 0.5);
  EXPECT_GT(trained["images_per_second"], 0);
  EXPECT_EQ(std::ranges::count(scratch.read("run/metrics.jsonl"), '\n'), 15);
  EXPECT_TRUE(fs::exists(scratch.path() / "run/best.safetensors"));

  const auto scored = result_of("eval --weights run/model.safetensors --data data --batch-size 4");
  EXPECT_EQ(scored["val_images"], 15);
  EXPECT_EQ(scored["val_top5"], 1);
  EXPECT_NEAR(scored["val_loss"], trained["val_loss"], 1e-4);

  const auto predicted = result_of(
      "predict data/val/red/1.JPG --logits data/val/green --weights run/model.safetensors")
      ["predictions"];
  ASSERT_EQ(predicted.size(), 6U);
  EXPECT_EQ(predicted[0]["path"], "data/val/red/1.JPG");
  EXPECT_EQ(predicted[0]["label"], "red");
  EXPECT_EQ(predicted[0]["index"], 2);
  EXPECT_GT(predicted[0]["probability"], 0.5);
  EXPECT_EQ(predicted[0]["logits"].size(), 3U);
  EXPECT_EQ(predicted[5]["label"], "green");
}

TEST_F(Commands, TheSavedConfigRepeatsTheRun) {
  write_data();
  result_of("train --data data --steps 3 --batch-size 8 --seed 5 --deterministic --out first");
  result_of("train --config first/config.yaml --out second");
  result_of("train --config first/config.yaml --seed 6 --out third");
  EXPECT_TRUE(scratch.read("first/model.safetensors") == scratch.read("second/model.safetensors"));
  EXPECT_FALSE(scratch.read("first/model.safetensors") == scratch.read("third/model.safetensors"));
}

TEST_F(Commands, TrainWithoutDataUsesTheSampleAndSaysWhatToTryNext) {
  const ProgramRun done = run("train --steps 2 --batch-size 16");
  EXPECT_EQ(done.exit_code, 0) << done.err;
  EXPECT_THAT(done.out, HasSubstr("6,000 training images, 1,000 validation images"));
  EXPECT_THAT(done.out, HasSubstr("Next, try"));
  EXPECT_EQ(done.out.find_first_of("\r\x1b"), std::string::npos);
  EXPECT_TRUE(
      fs::exists(fs::directory_iterator(scratch.path() / "runs")->path() / "model.safetensors"));
}

TEST_F(Commands, JsonMayGoIntoTheRunsOwnFolder) {
  write_data();
  EXPECT_EQ(run("train --data data --steps 1 --out new/ --json new/result.json").exit_code, 0);
  EXPECT_EQ(nlohmann::json::parse(scratch.read("new/result.json"))["steps"], 1);
}

TEST_F(Commands, BenchReportsEveryStepAndAVerdict) {
  const auto result =
      result_of("bench --model resnet18 --image-size 32 --batch-size 4 --steps 3 --profile");
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_EQ(result["ranks"], 1);
  ASSERT_EQ(result["step_seconds"].size(), 3U);
  EXPECT_DOUBLE_EQ(result["images_per_second"], 4 / result["median_step_seconds"].get<double>());
  EXPECT_GT(result["peak_rss_mib"], 100);
  double flops = 0;
  for (const auto& row : result["profile"]) flops += row["flops"].get<double>();
  EXPECT_DOUBLE_EQ(flops / 4, result["flops_per_image"]);
}

TEST_F(Commands, BenchModelsTheCriticalPathOfMoreThreadsThanCores) {
  const auto result = result_of(
      "bench --device cpu --model resnet20 --image-size 8 --batch-size 8 --steps 1 --threads 8 "
      "--critical-path --profile");
  double seconds = 0;
  for (const auto& row : result["profile"]) seconds += row["critical_path_seconds"].get<double>();
  EXPECT_GT(seconds, 0);
  EXPECT_NEAR(result["critical_path_seconds"].get<double>(), seconds, 1e-9);
  expect_error("launch -np 2 --per-numa-domain bench", 2, "Keep one");
}

TEST_F(Commands, BenchRunsForwardOnlyOnRealDataAndIn16Bits) {
  write_data();
  for (const std::string flags :
       {"--data data", "--forward-only --precision fp16", "--precision fp16",
        "--precision bf16 --channels 1 --classes 3"}) {
    EXPECT_EQ(result_of("bench --model resnet56 --image-size 12 --batch-size 4 --steps 2 " +
                        flags)["verdict"],
              "pass")
        << flags;
  }
}

TEST_F(Commands, OnACpuThePeakIsItsFastestPrecisionAndABatchThatTheDataCanFill) {
  write_data();
  const std::string peak =
      "bench --device cpu --config peak --model resnet20 --image-size 8 --steps 1";
  const auto synthetic = result_of(peak + " --threads 1");
  EXPECT_EQ(synthetic["precision"], name_of(make_cpu_backend()->fastest_precision()));
  EXPECT_EQ(synthetic["batch_size"], 128);
  EXPECT_LT(result_of(peak + " --data data")["batch_size"], 128);
  expect_error("train --config peak", 2, "only for bench");
}

TEST_F(Commands, ADivergingBenchFails) {
  const ProgramRun done = run("bench --model resnet20 --image-size 8 --batch-size 4 --lr 1e30");
  EXPECT_EQ(done.exit_code, 4);
  EXPECT_THAT(done.out, HasSubstr("void"));
}

TEST_F(Commands, VerifyPassesAlsoWithOnednnsAvx2Kernels) {
  const auto result = result_of("verify --device cpu");
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_GT(result["cases"].size(), 200U);
  EXPECT_EQ(run("verify --device cpu --precision bf16", "ONEDNN_MAX_CPU_ISA=AVX2").exit_code, 0);
}

TEST_F(Commands, NamesStayText) {
  write_colour_folders(scratch, "data", 2);
  fs::rename(scratch.path() / "data/red", scratch.path() / "data/\x1b[31m\"r\xe9\"");
  result_of("train --data data --steps 1 --out run");
  EXPECT_EQ(result_of("predict --weights run/model.safetensors data")["predictions"].size(), 6U);
  EXPECT_EQ(run("predict --weights run/model.safetensors data").out.find('\x1b'),
            std::string::npos);
  EXPECT_EQ(result_of("eval --weights run/model.safetensors --data data")["val_images"], 6);
}

TEST_F(Commands, HelpListsTheFlags) {
  EXPECT_THAT(run("--help").out, HasSubstr("predict"));
  EXPECT_THAT(run("train --help").out, HasSubstr("--warmup-epochs"));
  EXPECT_THAT(run("--version").out, ::testing::StartsWith("residua "));
}

}  // namespace
}  // namespace residua::testing
