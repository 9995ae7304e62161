#include "base/json.h"
#include "base/text.h"
#include "report/diagnosis.h"
#include "support/clusters.h"
#include "support/program.h"

namespace residua::testing {
namespace {

class DiagnoseCommand : public ProgramTest {
 protected:
  /// Writes each rank's own file, as its job would have.
  void save(SimulatedCluster& cluster) const {
    std::ignore = cluster.diagnose();
    for (Evidence device : cluster.evidence.devices) {
      for (const LinkTiming& link : cluster.evidence.links) {
        if (link.host == device.host && device.rank % 4 == 0) device.links.push_back(link);
      }
      device.job_id = "4711";
      scratch.write(fmt::format("saved/rank-{}-x.json", device.rank),
                    diagnosis_json(judge({{device}}, {})));
    }
  }

  const std::string small =
      "diagnose --model resnet20 --batch-size 2 --image-size 8 --threads 1 --rounds 3 "
      "--test-memory 2M "
      "--out found --json - ";
};

TEST_F(DiagnoseCommand, FiveHundredRanksFitAScreenWithTheFailuresFirst) {
  SimulatedCluster cluster(512, /*gpus=*/true, 3);
  for (const int rank : {29, 401, 405}) cluster.speeds[rank] *= 0.6;
  cluster.slow_links_of(64, 0.3);
  cluster.evidence.devices[511].label = "=SUM(A1)";
  save(cluster);
  const ProgramRun done = run("diagnose --from saved --json result.json --csv result.csv");
  EXPECT_EQ(done.exit_code, 4);
  const std::vector<std::string> lines = lines_with_text(done.out);
  EXPECT_LT(lines.size(), 40U) << done.out;
  EXPECT_THAT(lines.front(), HasSubstr("FAILED    node007 GPU 1"));
  EXPECT_THAT(done.out, HasSubstr("bad nodes node[007,064,100-101]\n"));
  EXPECT_THAT(lines.back(), HasSubstr("124 of 128 nodes and 509 of 512 devices passed"));

  const nlohmann::json result = nlohmann::json::parse(scratch.read("result.json"));
  EXPECT_EQ(result["failed_hosts"], "node[007,064,100-101]");
  EXPECT_EQ(result["job_id"], "4711");
  EXPECT_EQ(result["nodes"][7]["verdict"], "fail");
  EXPECT_THAT(result["nodes"][7]["reasons"][0].get<std::string>(), HasSubstr("GPU 1: "));
  const std::vector<std::string> rows = lines_with_text(scratch.read("result.csv"));
  ASSERT_EQ(rows.size(), 513U);
  EXPECT_THAT(rows[2], ::testing::StartsWith("node007,GPU 1,29,fail,fail,H100,GPU-29,"));
  EXPECT_THAT(rows.back(), HasSubstr("\"'=SUM(A1)\""));
  EXPECT_EQ(run("diagnose --from saved --csv result.csv").exit_code, 4);
}

TEST_F(DiagnoseCommand, NoNodeOfAJobThatLacksARankPasses) {
  SimulatedCluster cluster(8, /*gpus=*/false, 3);
  cluster.evidence.devices[0].together = {7000, {1, 1, 1}, std::vector(8, 0.0), {}};
  save(cluster);
  EXPECT_EQ(result_of("diagnose --from saved")["together"]["images_per_second"], 7000);
  fs::remove(scratch.path() / "saved/rank-6-x.json");
  EXPECT_THAT(run("diagnose --from saved").out, HasSubstr("in doubt  node[000-001]"));
}

TEST_F(DiagnoseCommand, LaunchGivesACpuRunItsTasksAlsoInAJobWithGpus) {
  fs::permissions(scratch.write("mpirun", "#!/bin/sh\necho HYDRA\n"), fs::perms::owner_all);
  scratch.write("cpu.yaml", "device: cpu\n");
  const auto plan = [&](const std::string& command) {
    return run("launch --dry-run --launcher ./mpirun " + command,
               "SLURM_JOB_NUM_NODES=2 SLURM_NTASKS=32 SLURM_GPUS_PER_NODE=4")
        .out;
  };
  EXPECT_THAT(plan("diagnose"), HasSubstr("-np 8 "));
  for (const char* command : {"diagnose --device=cpu", "train --config cpu.yaml",
                              "as pytorch_synthetic_benchmark --no-cuda"})
    EXPECT_THAT(plan(command), HasSubstr("-np 32 "));
}

TEST_F(DiagnoseCommand, GpusThatWeCannotDriveMakeANodeInconclusive) {
  for (const auto& [address, vendor, kind] : {std::tuple("0000:c1:00.0", "0x1002", "0x038000"),
                                              {"0000:c6:00.0", "0x1002", "0x120000"},
                                              {"0000:00:02.0", "0x8086", "0x030000"},
                                              {"0000:02:00.0", "0x1a03", "0x030000"},
                                              {"0000:c1:00.1", "0x1002", "0x040300"}}) {
    scratch.write(fmt::format("root/sys/bus/pci/devices/{}/vendor", address), vendor);
    scratch.write(fmt::format("root/sys/bus/pci/devices/{}/class", address), kind);
  }
  const char* variables = "RESIDUA_SYSTEM_ROOT=root CUDA_VISIBLE_DEVICES= PBS_JOBID=12.pbs";
  const ProgramRun done = run(small, variables);
  if (done.err.find("of its") != std::string::npos &&
      done.err.find("GPUs were tested") != std::string::npos)
    GTEST_SKIP() << "this machine has a GPU of its own";
  EXPECT_EQ(done.exit_code, 5);
  EXPECT_THAT(done.err, HasSubstr("has 2 AMD GPUs that Residua cannot drive"));

  const nlohmann::json result = nlohmann::json::parse(run(small + "--device cpu", variables).out);
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_EQ(result["job_id"], "12.pbs");
  const nlohmann::json& evidence = result["devices"][0]["evidence"];
  EXPECT_EQ(evidence["tested_memory_bytes"], 2 << 20);
  EXPECT_GT(evidence["bandwidths"]["memory"][0], 0);
  EXPECT_GT(evidence["health_after"]["host_processors"], 0);
  EXPECT_THAT(run(small + "--device cpu --test-memory 900T").err, HasSubstr("is free for a rank"));
}

TEST_F(DiagnoseCommand, TheCasesThatVersion010Passed) {
  const auto data = outside_data();
  if (!data) GTEST_SKIP() << "the outside files are not here";
  for (const auto& [name, hosts] :
       {std::pair("half-the-cores", "node007"), {"slow-majority", "node[000-004]"}}) {
    const ProgramRun done = run(
        fmt::format("diagnose --json - --from '{}/../cases/diagnose-{}'", data->string(), name));
    EXPECT_EQ(done.exit_code, 4);
    EXPECT_EQ(nlohmann::json::parse(done.out)["failed_hosts"], hosts);
  }
}

}  // namespace
}  // namespace residua::testing
