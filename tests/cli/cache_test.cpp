#include <chrono>

#include "support/program.h"

namespace residua::testing {
namespace {

class CacheCommand : public ProgramTest {
 protected:
  [[nodiscard]] nlohmann::json cached(const std::string& arguments,
                                      const std::string& variables = "") const {
    const ProgramRun done = run(arguments + " --json -", "RESIDUA_CACHE='c[1]' " + variables);
    EXPECT_EQ(done.exit_code, 0) << done.err;
    return nlohmann::json::parse(done.out);
  }

  /// Indexes a gzipped shard of about 100 kB.
  void open_shard(const std::string& name, const std::string& variables = "") const {
    scratch.write(name + "/train-0.tfrecord.gz",
                  gzip(record(encode_png(noise_image(320, 320, 1)), 1)));
    std::ignore = cached("data check " + name, variables);
  }

  [[nodiscard]] std::vector<fs::path> copies() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::directory_iterator(scratch.path() / "c[1]/unpacked")) {
      if (!entry.path().has_extension()) found.push_back(entry.path());
    }
    return found;
  }

  [[nodiscard]] Index bytes_of_part(const std::string& name) const {
    const nlohmann::json result = cached("cache");
    for (const auto& part : result["parts"]) {
      if (part["name"] == name) return part["bytes"];
    }
    return -1;
  }
};

TEST_F(CacheCommand, ShowsAndEmptiesOnlyWhatIsOurs) {
  open_shard("a");
  for (const char* name :
       {"hub/o/m/main/.lock", "hub/o/m/main/config.json", "hub/o/m/main/model.safetensors.12.part"})
    scratch.write(fs::path("c[1]") / name, "12345");
  const std::vector<fs::path> users{"c[1]/data/cifar10/cifar-10-binary.tar.gz",
                                    "c[1]/hub/my/own/model/config.json", "c[1]/kernels/mine.cu",
                                    "c[1]/thesis.tex"};
  for (const fs::path& file : users) scratch.write(file, "mine");
  EXPECT_GT(bytes_of_part("unpacked"), 100'000);
  EXPECT_EQ(bytes_of_part("weights"), 10);
  EXPECT_EQ(cached("cache clear weights")["freed_bytes"], 10);
  EXPECT_FALSE(fs::exists(scratch.path() / "c[1]/hub/o"));
  EXPECT_GT(cached("cache clear")["freed_bytes"], 100'000);
  EXPECT_FALSE(fs::exists(scratch.path() / "c[1]/unpacked"));
  for (const fs::path& file : users) EXPECT_EQ(scratch.read(file), "mine");
  EXPECT_EQ(cached("data check a")["splits"]["train"]["images"], 1);
  expect_error("cache clear unpack", 2, "Did you mean unpacked?");
  expect_error("cache unpacked", 2, "no such action");
}

TEST_F(CacheCommand, UnpackedCopiesDoNotPileUp) {
  for (const std::string name : {"job1", "job2", "job3"}) {
    open_shard(name);
    fs::remove_all(scratch.path() / name);
  }
  EXPECT_EQ(copies().size(), 1U);
  // The limit has room for two idle copies, beside the one in use.
  for (const std::string name : {"a", "b", "c", "d", "e"})
    open_shard(name, "RESIDUA_UNPACKED_GIB=0.00022");
  EXPECT_EQ(copies().size(), 3U);
}

TEST_F(CacheCommand, ACopyThatAnotherJobReadsIsKept) {
  open_shard("a");
  const fs::path copy = copies().front();
  const fs::path lease =
      scratch.write("c[1]/unpacked/0000000000000000.other.lease", copy.filename().string() + "\n");
  open_shard("b", "RESIDUA_UNPACKED_GIB=0");
  std::ignore = cached("cache clear");
  EXPECT_THAT(copies(), ElementsAre(copy));
  fs::last_write_time(lease, fs::file_time_type::clock::now() - std::chrono::hours(1));
  open_shard("c", "RESIDUA_UNPACKED_GIB=0");
  EXPECT_FALSE(fs::exists(copy));
  EXPECT_FALSE(fs::exists(lease));
}

}  // namespace
}  // namespace residua::testing
