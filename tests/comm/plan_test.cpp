#include "comm/launch/plan.h"

#include "base/affinity.h"
#include "base/batch_job.h"
#include "base/machine.h"
#include "support/helpers.h"
#include "support/variables.h"

namespace residua::testing {
namespace {

using ::testing::Not;

class Plans : public ::testing::Test {
 protected:
  [[nodiscard]] std::string plan_with(const std::string& version, LaunchRequest request,
                                      std::map<std::string, std::string> values = {}) const {
    fs::permissions(scratch.write("mpirun", "#!/bin/sh\necho '" + version + "'\n"),
                    fs::perms::owner_all);
    values["PATH"] = scratch.path().string();
    const Variables set(std::move(values));
    request.command = {"residua", "--out", "my run; it's"};
    return describe_plan(plan_launch(request));
  }

  ScratchFolder scratch;
};

TEST_F(Plans, SpeakEachLaunchersLanguage) {
  LaunchRequest request;
  request.ranks = 6;
  request.hosts = {{"a", 4}, {"b", 4}, {"c", 4}};
  request.ssh_port = 1212;
  const std::string open_mpi =
      plan_with("mpirun (Open MPI) 4.1.4", request, {{"NCCL_DEBUG", "INFO"}});
  for (const char* part : {"-np 6 --bind-to none", "-H a:4,b:2", "OMPI_MCA_plm_rsh_args='-p 1212'",
                           "-x NCCL_DEBUG", "residua --out 'my run; it'\\''s'"}) {
    EXPECT_THAT(open_mpi, HasSubstr(part));
  }
  EXPECT_THAT(plan_with("HYDRA build details", request),
              HasSubstr("-np 6 -hosts a:4,b:2 -launcher ssh"));
  request.ranks = 13;
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { std::ignore = plan_with("HYDRA", request); }),
              HasSubstr("only 12 slots"));
}

TEST_F(Plans, InsideABatchJobNeedNoHosts) {
  const std::string slurm =
      plan_with("Open MPI", {}, {{"SLURM_JOB_NUM_NODES", "2"}, {"SLURM_NTASKS", "8"}});
  EXPECT_THAT(slurm, HasSubstr("-np 8 --bind-to none --map-by ppr:4:node"));
  EXPECT_THAT(slurm, Not(HasSubstr(" -H ")));
  const std::string nodes = scratch.write("nodes", "a\na\na\nb\nb\nb\n").string();
  EXPECT_THAT(plan_with("HYDRA", {}, {{"PBS_NODEFILE", nodes}}), HasSubstr("-np 6 -hosts a:3,b:3"));
}

TEST_F(Plans, GiveEveryHostARankForEachNumaDomain) {
  LaunchRequest request;
  request.ranks_on_every_host = 4;
  EXPECT_THAT(plan_with("HYDRA", request), HasSubstr("-np 4 residua"));
  EXPECT_THAT(plan_with("Open MPI", request, {{"SLURM_JOB_NUM_NODES", "3"}, {"SLURM_NTASKS", "3"}}),
              HasSubstr("-np 12 --bind-to none --map-by ppr:4:node"));
  const std::string nodes = scratch.write("nodes", "a\na\nb\n").string();
  EXPECT_THAT(plan_with("HYDRA", request, {{"PBS_NODEFILE", nodes}}),
              HasSubstr("-np 8 -hosts a:4,b:4"));
  request.hosts = {{"c", 64}, {"d", 1}};
  EXPECT_THAT(plan_with("HYDRA", request), HasSubstr("-np 8 -hosts c:4,d:4"));
}

LaunchRequest on_gpus(Index here) {
  LaunchRequest request;
  request.count_gpus = [=] { return here; };
  return request;
}

TEST_F(Plans, GiveEachGpuOfAJobARank) {
  // NCI's Gadi has a line for each processor.
  std::string lines;
  for (int line = 0; line < 96; ++line) lines += line < 48 ? "a\n" : "b\n";
  const std::map<std::string, std::string> gadi{{"PBS_NODEFILE", scratch.write("nodes", lines)},
                                                {"PBS_NGPUS", "8"}};
  EXPECT_THAT(plan_with("HYDRA", on_gpus(0), gadi), HasSubstr("-np 8 -hosts a:4,b:4"));
  EXPECT_THAT(plan_with("HYDRA", {}, gadi), HasSubstr("-np 96 -hosts a:48,b:48"));
  EXPECT_THAT(plan_with("HYDRA", on_gpus(4)), HasSubstr("-np 4 residua"));
  for (const auto& [name, value] : {std::pair("SLURM_GPUS_PER_NODE", "a100:4"),
                                    {"SLURM_GPUS_ON_NODE", "4"},
                                    {"SLURM_GPUS", "8"}}) {
    EXPECT_THAT(plan_with("HYDRA", on_gpus(1), {{"SLURM_JOB_NUM_NODES", "2"}, {name, value}}),
                HasSubstr("-np 8 -ppn 4"));
  }
  EXPECT_THAT(
      plan_with("HYDRA", on_gpus(4),
                {{"SLURM_JOB_NUM_NODES", "2"}, {"SLURM_GPUS", "6"}, {"SLURM_GPUS_ON_NODE", "4"}}),
      HasSubstr("-np 2 "));
  for (const auto& [tasks, ranks] : {std::pair("4", "-np 4 -ppn 2"), {"96", "-np 8 -ppn 4"}}) {
    EXPECT_THAT(
        plan_with("HYDRA", on_gpus(4), {{"SLURM_JOB_NUM_NODES", "2"}, {"SLURM_NTASKS", tasks}}),
        HasSubstr(ranks));
  }
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { std::ignore = plan_with("HYDRA", on_gpus(0)); }),
              HasSubstr("-np is missing"));
}

TEST_F(Plans, KnowCraysPals) {
  const char* pals = "mpiexec version 1.8.0 revision 1a2b3c built May 1 2025";
  EXPECT_THAT(plan_with(pals, on_gpus(4), {{"PBS_NODEFILE", scratch.write("nodes", "a\nb\n")}}),
              HasSubstr("-n 8 --cpu-bind none --no-transfer --ppn 4 --hosts a,b residua"));
  LaunchRequest uneven;
  uneven.hosts = {{"a", 1}, {"b", 2}};
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { std::ignore = plan_with(pals, uneven); }),
              HasSubstr("cannot place"));
}

TEST_F(Plans, TellSrunHowMpiIsToJoinUnlessTheSiteHas) {
  std::map<std::string, std::string> job{{"SLURM_JOB_NUM_NODES", "2"},
                                         {"SLURM_GPUS_PER_NODE", "4"},
                                         {"SLURM_CPUS_PER_TASK", "32"},
                                         {"SLURM_TASKS_PER_NODE", "1(x2)"},
                                         {"RESIDUA_MPI_LIBRARY", "none.so"}};
  const auto with_default = [&](const std::string& value) {
    fs::permissions(
        scratch.write("scontrol", "#!/bin/sh\necho 'MpiDefault              = " + value + "'\n"),
        fs::perms::owner_all);
    return plan_with("slurm 23.11.4", on_gpus(0), job);
  };
  EXPECT_THAT(
      with_default("(null)"),
      HasSubstr("--ntasks 8 --kill-on-bad-exit --mpi=pmix --cpus-per-task 8 --cpu-bind=none"));
  EXPECT_THAT(with_default("cray_shasta"), Not(HasSubstr("--mpi")));
  // Any library without Open MPI's symbols counts as one of the MPICH family.
  job["RESIDUA_MPI_LIBRARY"] = "libm.so.6";
  EXPECT_THAT(with_default("none"), HasSubstr("--mpi=pmi2"));
  job["SLURM_MPI_TYPE"] = "pmix_v4";
  EXPECT_THAT(with_default("none"), Not(HasSubstr("--mpi")));
}

TEST_F(Plans, GiveOtherHostsTheDriversVariablesAndTheProxies) {
  LaunchRequest request;
  request.ranks = 2;
  for (const std::string name : {"ZE_FLAT_DEVICE_HIERARCHY", "OCL_ICD_VENDORS", "CUDA_DEVICE_ORDER",
                                 "https_proxy", "NO_PROXY"})
    EXPECT_THAT(plan_with("Open MPI", request, {{name, "x"}}), HasSubstr("-x " + name));
  EXPECT_THAT(plan_with("Open MPI", request, {{"CUDA_VISIBLE_DEVICES", "0"}}),
              Not(HasSubstr("CUDA_VISIBLE")));
}

TEST(BatchJob, SaysWhichCoresAndWhichNodeAreOurs) {
  const ScratchFolder scratch;
  {
    const Variables slurm({{"SLURM_CPUS_PER_TASK", "6"}, {"SLURM_TASKS_PER_NODE", "4(x2),3"}});
    EXPECT_EQ(granted_cores(1), 24);
  }
  {
    const Variables pbs(
        {{"NCPUS", "2"},
         {"PBS_NODEFILE",
          scratch.write("nodes", fmt::format("far\nfar\n{0}\n{0}\n{0}\n", host_name()))}});
    EXPECT_EQ(granted_cores(1), 6);
    EXPECT_EQ(own_node_in_job(), 1);
  }
  const Variables alone(std::map<std::string, std::string>{{"NCPUS", "1"}});
  // A job that has an affinity mask is limited by that alone.
  if (std::ssize(own_processors()) == online_processors()) {
    EXPECT_EQ(allowed_cores(), 1);
  }
}

}  // namespace
}  // namespace residua::testing
