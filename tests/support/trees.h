#pragma once

#include "data/open.h"
#include "support/helpers.h"

namespace residua::testing {

/// A scratch folder in which each image's bytes are its own path, so that a set shows what it
/// reads.
class TreeTest : public ::testing::Test {
 protected:
  /// `paths` has blanks between them. A part such as {a,b} stands for each of its choices.
  void touch(const std::string& paths) const;

  /// Describes the splits as in "train a=2 b=1; val a=1; left out 3".
  [[nodiscard]] std::string reading(const fs::path& below = "", OpenOptions options = {});
  [[nodiscard]] std::string refusal(const fs::path& below = "",
                                    const OpenOptions& options = {}) const;

  ScratchFolder scratch;
  /// These two are from the latest reading(), and the first has all its warnings.
  std::string warnings;
  Splits splits;
};

}  // namespace residua::testing
