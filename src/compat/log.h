#pragma once

#include <fmt/format.h>

#include <filesystem>

#include "compat/flags.h"

namespace residua::compat {

// How horovodrun asks its ranks to dress their lines.
/// "gloo" or "mpi".
inline constexpr const char* line_tags_variable = "RESIDUA_LINE_TAGS";
inline constexpr const char* line_times_variable = "RESIDUA_LINE_TIMES";
/// A folder for a copy of each rank's.
inline constexpr const char* line_copies_variable = "RESIDUA_LINE_COPIES";

/// One rank's lines. Each is written at once and whole, so that the ranks' do not mix.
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

// As Python prints them.
[[nodiscard]] std::string python_value(const Flag& flag);
[[nodiscard]] std::string python_real(double value);

}  // namespace residua::compat
