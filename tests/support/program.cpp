#include "support/program.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

namespace residua::testing {

ProgramRun ProgramTest::run(const std::string& arguments, const std::string& prefix) const {
  const std::string command =
      fmt::format("cd '{}' && {} '{}' {} >.out 2>.err", scratch.path().string(), prefix,
                  RESIDUA_PROGRAM, arguments);
  const int status = std::system(command.c_str());  // NOLINT(*-command-processor)
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch.read(".out"), scratch.read(".err")};
}

nlohmann::json ProgramTest::result_of(const std::string& arguments) const {
  const ProgramRun done = run(arguments + " --json -");
  EXPECT_EQ(done.exit_code, 0) << done.err;
  return nlohmann::json::parse(done.out);
}

void ProgramTest::expect_error(const std::string& arguments, int exit_code,
                               const std::string& words) const {
  const ProgramRun done = run(arguments);
  EXPECT_EQ(done.exit_code, exit_code) << arguments << "\n" << done.err;
  EXPECT_THAT(done.err, HasSubstr(words)) << arguments;
  EXPECT_EQ(std::ranges::count(done.err, '\n'), 1) << done.err;
}

void ProgramTest::write_data() const {
  write_colour_folders(scratch, "data/train", 12);
  write_colour_folders(scratch, "data/val", 5);
}

nlohmann::json ProgramTest::train_briefly(const std::string& out) const {
  return result_of("train --data data --image-size 16 --batch-size 12 --epochs 15 --out " + out);
}

}  // namespace residua::testing
