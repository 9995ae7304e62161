#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace residua {

/// A child process in a process group of its own, so that a terminal's signals reach only the
/// parent. It is told to end if the parent dies.
class Child {
 public:
  /// Starts the program at the path `arguments[0]`. What it writes to the `captured` descriptors
  /// can be taken with read(). A `shielded` child starts with job_ending_signals blocked.
  Child(const std::vector<std::string>& arguments, const std::vector<int>& captured,
        bool shielded = false);

  /// Returns the output that comes within a tenth of a second, by the child's descriptor.
  [[nodiscard]] std::map<int, std::string> read();
  [[nodiscard]] bool has_open_pipes() const { return !pipes_.empty(); }
  /// From now on the child finds that descriptor's pipe closed.
  void close_pipe(int captured) { pipes_.erase(captured); }
  /// Returns the exit code once the child has ended. As in a shell, a signal gives 128 plus its
  /// number.
  [[nodiscard]] std::optional<int> exit_code();
  void signal(int number) const;
  /// Sends SIGTERM, or SIGINT to a shielded child.
  void terminate() const { signal(ending_signal_); }

 private:
  int process_ = 0;
  int ending_signal_;
  std::map<int, Descriptor> pipes_;
  std::optional<int> exit_code_;
};

/// Replaces this process by a program on PATH, with job_ending_signals blocked.
[[noreturn]] void exec_shielded(const std::vector<std::string>& arguments);

/// Runs a program to its end, and returns its standard output.
[[nodiscard]] std::string output_of(const std::vector<std::string>& arguments);

}  // namespace residua
