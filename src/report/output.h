#pragma once

#include "bench/check.h"
#include "comm/world.h"
#include "report/console.h"
#include "train/run_config.h"

namespace residua {

/// Where a command's words and its JSON go. A file named `-` has standard output to itself.
class Output {
 public:
  /// Fails at once if the JSON could not be written later.
  explicit Output(const RunConfig& config, World& world = World::alone(),
                  std::FILE* words = stdout);

  [[nodiscard]] Console& console() { return console_; }
  /// Collective. Only rank 0 writes.
  void finish(const std::string& summary, const std::string& json, const std::string& csv = {});

 private:
  World& world_;
  std::optional<std::string> json_path_;
  std::optional<std::string> csv_path_;
  std::optional<std::string> trace_path_;
  Console console_;
};

[[nodiscard]] int exit_code_for(Verdict verdict);

}  // namespace residua
