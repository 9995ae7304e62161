#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "support/helpers.h"

namespace residua::testing {

struct ProgramRun {
  int exit_code;
  std::string out;
  std::string err;
};

/// Runs the built program as a user would, in a folder of its own.
class ProgramTest : public ::testing::Test {
 protected:
  /// `arguments` and `prefix` are shell text.
  [[nodiscard]] ProgramRun run(const std::string& arguments, const std::string& prefix = "") const;
  /// The run must succeed.
  nlohmann::json result_of(const std::string& arguments) const;  // NOLINT(*-nodiscard)
  /// The run must fail with one line on standard error.
  void expect_error(const std::string& arguments, int exit_code, const std::string& words) const;

  /// Writes data/train and data/val.
  void write_data() const;
  /// Trains briefly on that data, into `out`.
  nlohmann::json train_briefly(const std::string& out) const;  // NOLINT(*-nodiscard)

  ScratchFolder scratch;
};

}  // namespace residua::testing
