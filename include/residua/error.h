#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace residua {

/// The kind of cause that an error has. The values are the program's exit codes.
enum class ErrorKind {
  failure = 1,  ///< The machine or the run: a full disk, a diverging loss.
  usage = 2,    ///< Flags, settings or the definition of a network.
  data = 3,     ///< A data set, an image or a weights file.
};

/// The exception that Residua throws. Its message names the file or setting, the cause and the
/// remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace residua
#pragma GCC visibility pop
