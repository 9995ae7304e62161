#include "base/clock.h"
#include "support/program.h"

namespace residua::testing {
namespace {

using nlohmann::json;

class ClusterView : public ProgramTest {
 protected:
  /// A real result, with step times of our choice.
  json timed(double seconds) {
    if (bench_.is_null()) bench_ = result_of("bench --steps 1 " + work);
    json result = bench_;
    result["step_seconds"] = std::vector(10, seconds);
    return result;
  }

  json compared(const json& older, const json& newer, int exit_code,
                const std::string& flags = "") {
    scratch.write("old.json", older.dump());
    scratch.write("new.json", newer.dump());
    const ProgramRun done = run("compare old.json new.json --json - " + flags);
    EXPECT_EQ(done.exit_code, exit_code) << done.err;
    return exit_code == 2 || exit_code == 3 ? json(done.err) : json::parse(done.out);
  }

  const std::string work =
      "--model resnet20 --batch-size 2 --image-size 8 --device cpu --threads 1";

 private:
  json bench_;
};

TEST_F(ClusterView, CompareTellsSlowerFromSameFromNoise) {
  json slower = timed(1.25);
  slower["libraries"]["oneDNN"] = "9.9";
  const json result = compared(timed(1), slower, 4);
  EXPECT_NEAR(result["workloads"][0]["change"], -0.2, 1e-9);
  EXPECT_LT(result["workloads"][0]["low"], -0.2);
  ASSERT_EQ(result["differences"].size(), 1U);
  EXPECT_EQ(result["differences"][0]["new"], "9.9");
  EXPECT_EQ(compared(timed(1), slower, 0, "--tolerance 25%")["verdict"], "pass");
  EXPECT_EQ(compared(slower, timed(1), 0)["verdict"], "pass");
  slower["step_seconds"] = {1, 1, 1, 1, 2, 2, 1, 1, 1.5, 1};
  EXPECT_EQ(compared(timed(1), slower, 5)["verdict"], "inconclusive");
}

TEST_F(ClusterView, CompareRefusesUnlikeWorkAndVoidSpeeds) {
  for (const auto& [key, value] : std::map<std::string, json>{{"/batch_size", 4},
                                                              {"/precision", "bf16"},
                                                              {"/forward_only", true},
                                                              {"/options/optimizer", "lars"}}) {
    json other = timed(1);
    other[json::json_pointer(key)] = value;
    EXPECT_THAT(compared(timed(1), other, 2).get<std::string>(),
                HasSubstr(key.substr(key.rfind('/') + 1) + " is"));
  }
  json wrong = timed(0.5);
  wrong["verdict"] = "fail";
  EXPECT_EQ(compared(timed(1), wrong, 4)["workloads"][0]["change"], nullptr);
  EXPECT_THAT(compared(wrong, timed(1), 3).get<std::string>(), HasSubstr("void"));
  expect_error("compare old.json new.json --json ./old.json", 2, "would be lost");
}

TEST_F(ClusterView, ResultsFromBeforeOptionsWereRecordedStillCompare) {
  json first = timed(1);
  for (const char* key : {"options", "system", "joules_per_image", "throttling"}) first.erase(key);
  EXPECT_EQ(compared(first, timed(1), 0)["verdict"], "pass");
  EXPECT_EQ(run("report old.json").exit_code, 0);
}

TEST_F(ClusterView, ResultsSayWhenAndWhereTheyWereMadeAlsoAsCsv) {
  const ProgramRun done =
      run("bench --steps 1 --csv bench.csv --json - " + work, "SLURM_JOB_ID=77");
  const json result = json::parse(done.out);
  EXPECT_EQ(result["job_id"], "77");
  EXPECT_NEAR(result["time"], seconds_since_1970(), 3600);
  const std::string commit = result["commit"].is_null() ? "" : result["commit"];
  EXPECT_THAT(run("--version").out,
              ::testing::MatchesRegex(
                  fmt::format("residua [0-9.]+ \\(commit {}; modules: .*mpich, .*openmpi\\)\n",
                              commit.empty() ? "unknown" : commit)));
  EXPECT_THAT(scratch.read("bench.csv"),
              ::testing::ContainsRegex("\nresnet20,fp32,2,8,1,.*,pass,.*,77," + commit));
  compared(timed(1), timed(2), 4, "--csv change.csv");
  EXPECT_THAT(scratch.read("change.csv"),
              HasSubstr("\"resnet20 fp32, batch 2, 8 px\",fail,2,1,-0.5,"));
}

TEST_F(ClusterView, AllReducesCompareButNotThoseOfOneRank) {
  const ProgramRun alone = run("bench --allreduce --steps 1 --device cpu --json -");
  EXPECT_EQ(alone.exit_code, 5);
  json older = json::parse(alone.out);
  EXPECT_EQ(older["verdict"], "inconclusive");
  EXPECT_THAT(compared(older, older, 2).get<std::string>(), HasSubstr("exchanges nothing"));
  older.update({{"ranks", 8}, {"verdict", "pass"}});
  json newer = older;
  for (json& timing : older["allreduce"]) timing.erase("repeat_seconds");
  for (json& timing : newer["allreduce"]) {
    timing["seconds"] = timing["seconds"].get<double>() * (timing["bytes"] > 1000 ? 2 : 1);
    timing["repeat_seconds"] = std::vector<double>(5, timing["seconds"]);
  }
  const json changes = compared(older, newer, 4)["workloads"];
  ASSERT_EQ(changes.size(), 3U);
  EXPECT_EQ(changes[0]["verdict"], "pass");
  EXPECT_NEAR(changes[2]["change"], -0.5, 1e-9);
  EXPECT_THAT(compared(older, timed(1), 2).get<std::string>(), HasSubstr("the workloads differ"));
}

TEST_F(ClusterView, TheResultsOfReplacedToolsCompareAndAreDrawn) {
  ASSERT_EQ(run("as tf_cnn_benchmarks --device=cpu --data_name=cifar10 --num_batches=6 "
                "--num_warmup_batches=3 --native json=tool.json")
                .exit_code,
            0);
  json older = json::parse(scratch.read("tool.json"));
  EXPECT_EQ(older["tool"], "tf_cnn_benchmarks");
  EXPECT_EQ(older["step_seconds"].size(), 6U);
  json newer = older;
  older["step_seconds"] = std::vector(6, 1.0);
  newer["step_seconds"] = std::vector(6, 1.25);
  EXPECT_NEAR(compared(older, newer, 4)["workloads"][0]["change"], -0.2, 1e-9);
  EXPECT_EQ(run("report old.json new.json").exit_code, 0);
  EXPECT_EQ(run("compare --json tool.json old.json new.json").exit_code, 2);
}

TEST_F(ClusterView, DamagedResultsAreNamed) {
  const json good = timed(1);
  scratch.write("good.json", good.dump());
  std::vector<std::string> texts{"", "[]", good.dump().substr(0, 200), std::string(100'000, '[')};
  for (const json& value : {json(), json("x"), json::array({0.0})}) {
    json damaged = good;
    damaged["step_seconds"] = value;
    texts.push_back(damaged.dump());
  }
  for (const std::string& text : texts) {
    scratch.write("bad.json", text);
    for (const char* command : {"compare good.json ", "report ", "diagnose --baseline "})
      expect_error(command + std::string("bad.json"), 3, "bad.json: ");
  }
  scratch.write("bad.json", R"({"schema_version": 2})");
  expect_error("report bad.json", 3, "newer Residua");
  EXPECT_FALSE(fs::exists(scratch.path() / "report.html"));
}

TEST_F(ClusterView, ListsMakeASweepWhoseRunsCompareOneByOne) {
  json sweep = result_of("bench --steps 1 --repeat 2 " + work +
                         " --batch-size 2,3 --model resnet20,trivial");
  std::vector<std::string> order;
  for (json& one : sweep["runs"]) {
    order.push_back(
        fmt::format("{} {}", one["model"].get<std::string>(), one["batch_size"].get<int>()));
    one["step_seconds"] = std::vector(5, 1.0);
  }
  EXPECT_THAT(order, ElementsAre("resnet20 2", "resnet20 3", "trivial 2", "trivial 3", "resnet20 2",
                                 "resnet20 3", "trivial 2", "trivial 3"));
  EXPECT_EQ(compared(sweep, sweep, 0)["workloads"].size(), 4U);
  EXPECT_EQ(compared(sweep, timed(1), 5)["workloads"][1]["reason"], "the new result lacks it");
  expect_error("bench --model resnet20,resnet51", 2, "Did you mean");
  expect_error("bench --batch-size 2,", 2, "--batch-size");
  expect_error("bench --batch-size 1,2,3,4 --image-size 8,9,10 --repeat 100", 2, "1000 runs");
}

TEST_F(ClusterView, ASweepSkipsOnlyWhatLacksMemory) {
  const std::string sweep = "bench --model resnet20 --steps 1 --device cpu ";
  EXPECT_EQ(result_of(sweep + "--image-size 32 --batch-size 2,1000000")["skipped"].size(), 1U);
  const ProgramRun refused = run(sweep + "--image-size 4 --batch-size 2,1");
  EXPECT_EQ(refused.exit_code, 2);
  EXPECT_THAT(refused.err, HasSubstr("batch norm would see one value"));
}

TEST_F(ClusterView, DiagnoseHoldsADeviceToItsBaselineAndTakesItsWorkload) {
  const std::string flags =
      " --rounds 3 --device cpu --threads 1 --test-memory 2M --out found --json -";
  scratch.write("fast.json", timed(1e-12).dump());
  ProgramRun done = run("diagnose --baseline fast.json" + flags);
  EXPECT_EQ(done.exit_code, 4) << done.err;
  EXPECT_THAT(done.err, HasSubstr("CPU: 100% below the baseline"));
  EXPECT_EQ(json::parse(done.out)["devices"][0]["evidence"]["image_size"], 8);
  expect_error("diagnose --baseline fast.json --batch-size 3", 2,
               "it timed --model resnet20 --batch-size 2");
  expect_error("diagnose --baseline found/diagnosis.json", 3, "none of its devices passed");

  done = run("diagnose " + work + flags);
  EXPECT_EQ(done.exit_code, 0) << done.err;
  scratch.write("own.json", done.out);
  EXPECT_NE(
      result_of("diagnose --from found --baseline own.json --tolerance 100%")["devices"][0]
                                                                             ["against_baseline"],
      nullptr);
}

TEST_F(ClusterView, AnExpectedGpuIsNeverReplacedByTheCpu) {
  const ProgramRun done = run("diagnose --expect-gpus 1000", "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(done.exit_code, 4);
  EXPECT_THAT(done.out, HasSubstr("GPU 0: unusable: --device cuda"));
  EXPECT_THAT(done.out, HasSubstr("of the 1000 expected GPUs work"));
}

TEST_F(ClusterView, MonitorShowsThisNodeOnceOrAgainAndAgain) {
  const json node = json::parse(run("monitor --json").out)["nodes"][0];
  EXPECT_EQ(node["stale"], false);
  EXPECT_GT(node["cpu"]["memory_total_bytes"], node["cpu"]["memory_used_bytes"]);
  EXPECT_GE(node["cpu"]["utilization_percent"], 0);
  const std::string lines = run("monitor --watch 0.1 --duration 1 --json").out;
  EXPECT_EQ(json::parse(lines.substr(0, lines.find('\n')))["interval_seconds"], 0.1);
  EXPECT_THAT(run("monitor --serve 0 --duration 0.1").out, HasSubstr("ssh -N -L "));
  expect_error("monitor --serve 70000", 2, "expected a port");
  expect_error("bench --interval 1", 2, "Add --serve");
}

}  // namespace
}  // namespace residua::testing
