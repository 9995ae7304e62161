#pragma once

#include "support/program.h"

namespace residua::testing {

/// Has patches.csv, which lists 96 training, 32 validation and 32 test images of 16 x 16 pixels.
/// The columns `red` and `blue` say whether an image has a patch of that colour, and `kind` names
/// the four combinations. `grams` is 1000 plus its green level. A fifth of `blue` and `grams` is
/// missing, and four images in a row share a `plant`.
class PatchesTest : public ProgramTest {
 protected:
  PatchesTest();

  static constexpr const char* kinds = " --data patches.csv --label-column kind ";
  static constexpr const char* colours =
      " --data patches.csv --task multilabel --label-column red,blue ";
  static constexpr const char* grams =
      " --data patches.csv --task regression --label-column grams --skip-unlabelled ";

  /// Returns a short training command.
  [[nodiscard]] static std::string training(const std::string& data, const std::string& flags) {
    return "train --batch-size 16 --augment none" + data + flags;
  }
  [[nodiscard]] std::string weights_of(const std::string& run) const {
    return scratch.read(run + "/model.safetensors");
  }
  /// Stops a run after each of its first steps, and then lets `resuming` finish it.
  // NOLINTNEXTLINE(*-nodiscard)
  nlohmann::json step_by_step(const std::string& command, const std::string& resuming) const;
};

}  // namespace residua::testing
