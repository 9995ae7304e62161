#pragma once

#include "backend/audit/check.h"
#include "comm/world.h"
#include "config/settings.h"
#include "report/console.h"

namespace residua {

/// Where a command's words and its JSON go. A file named `-` has standard output to itself.
class Output {
 public:
  /// Fails at once if the JSON could not be written later.
  explicit Output(OutputSettings files, World& world = World::alone(), std::FILE* words = stdout);

  [[nodiscard]] Console& console() { return console_; }
  /// Keeps a part of the result in the JSON file, in case the rest never comes.
  void save_so_far(const std::string& json) const;
  /// Only rank 0 writes. With a trace it is collective.
  void finish(const std::string& summary, const std::string& json, const std::string& csv = {});

 private:
  World& world_;
  OutputSettings files_;
  Console console_;
};

/// A usage error if the file that `option` names is one of the command's inputs.
void refuse_overwriting(const std::string& file, const char* option,
                        const std::vector<std::filesystem::path>& inputs);

[[nodiscard]] int exit_code_for(Verdict verdict);

}  // namespace residua
