#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace residua {

/// A child process in a process group of its own, so that a terminal's signals reach only the
/// parent. It gets SIGTERM if the parent dies.
class Child {
 public:
  /// Starts the program at the path `arguments[0]`. What it writes to its descriptor `captured` can
  /// be taken with read().
  Child(const std::vector<std::string>& arguments, int captured);

  /// Returns the output that comes within a tenth of a second, or nothing once the pipe is closed.
  [[nodiscard]] std::optional<std::string> read();
  /// Returns the exit code once the child has ended. As in a shell, a signal gives 128 plus its
  /// number.
  [[nodiscard]] std::optional<int> exit_code();
  void signal(int number) const;

 private:
  int process_ = 0;
  Descriptor output_;
  std::optional<int> exit_code_;
};

/// Runs a program to its end, and returns its standard output.
[[nodiscard]] std::string output_of(const std::vector<std::string>& arguments);

}  // namespace residua
