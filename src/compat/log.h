#pragma once

#include <fmt/format.h>

#include <filesystem>

#include "compat/flags.h"

namespace residua::compat {

// horovodrun sets these variables to tell its ranks how to decorate their lines.
/// This asks for the rank before each line, in the style "gloo" or "mpi".
inline constexpr const char* line_tags_variable = "RESIDUA_LINE_TAGS";
/// This asks for the time before each line.
inline constexpr const char* line_times_variable = "RESIDUA_LINE_TIMES";
/// This names a folder for a copy of each rank's lines.
inline constexpr const char* line_copies_variable = "RESIDUA_LINE_COPIES";

/// Writes one rank's lines. Each is flushed whole, so that the lines of different ranks do not mix.
class Log {
 public:
  Log(int rank, int ranks);

  template <class... Args>
  void out(fmt::format_string<Args...> text, Args&&... args) const {
    write(/*to_error=*/false, fmt::format(text, std::forward<Args>(args)...));
  }
  template <class... Args>
  void err(fmt::format_string<Args...> text, Args&&... args) const {
    write(/*to_error=*/true, fmt::format(text, std::forward<Args>(args)...));
  }
  void notice(const std::string& text) const;
  void notices(const Words& texts) const;

 private:
  void write(bool to_error, const std::string& line) const;
  [[nodiscard]] std::string tag(const char* stream) const;

  int rank_;
  std::filesystem::path copies_;
};

// These format values as Python prints them.
[[nodiscard]] std::string python_value(const Flag& flag);
[[nodiscard]] std::string python_real(double value);

}  // namespace residua::compat
