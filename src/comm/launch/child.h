#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace residua {

/// A program in a process group of its own, so that a terminal's signals reach only us. It is told
/// to end if we do.
class Child {
 public:
  /// What it writes to the descriptor `captured` comes to us. `arguments[0]` is a path.
  Child(const std::vector<std::string>& arguments, int captured);

  /// What has come within a tenth of a second, or nothing once no more can.
  [[nodiscard]] std::optional<std::string> read();
  /// As a shell gives it, once it has ended.
  [[nodiscard]] std::optional<int> exit_code();
  void signal(int number) const;

 private:
  int process_ = 0;
  Descriptor output_;
  std::optional<int> exit_code_;
};

/// What a program writes to standard output.
[[nodiscard]] std::string output_of(const std::vector<std::string>& arguments);

/// From now on, our children's orphans become our children.
void adopt_orphans();
/// Kills our children, and theirs in turn.
void kill_all_children();

}  // namespace residua
