#include "train/run_folder.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "data/formats/folders.h"

namespace residua {

std::filesystem::path RunFolder::checkpoint(Index step) const {
  return checkpoints() / fmt::format("step-{:09}.safetensors", step);
}

std::set<Index> RunFolder::checkpoint_steps() const {
  std::set<Index> steps;
  if (std::error_code ignored; !std::filesystem::is_directory(checkpoints(), ignored)) return steps;
  for (const std::string& name : list_folder(checkpoints()).files) {
    const auto step =
        parse_integer(std::filesystem::path(name.substr(name.find('-') + 1)).stem().string());
    if (step && checkpoint(*step).filename() == name) steps.insert(*step);
  }
  return steps;
}

std::string new_run_name() { return fmt::format("{}-{}", local_time("%Y%m%d-%H%M%S"), getpid()); }

}  // namespace residua
