#include "compat/log.h"

#include <cstdio>

#include "base/clock.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/streams.h"
#include "base/text.h"

namespace residua::compat {

Log::Log(int rank, int ranks) : rank_(rank) {
  const auto folder = variable(line_copies_variable);
  if (!folder) return;
  copies_ = std::filesystem::path(*folder) /
            fmt::format("rank.{:0{}}", rank, std::to_string(ranks - 1).size());
  create_folder(copies_, "output-filename");
  for (const char* stream : {"stdout", "stderr"}) write_file_atomically(copies_ / stream, {});
}

void Log::notice(const std::string& text) const { err("notice: {}", printable(text)); }

void Log::notices(const Words& texts) const {
  for (const std::string& text : texts) notice(text);
}

std::string Log::tag(const char* stream) const {
  const auto style = variable(line_tags_variable);
  if (!style) return "";
  if (style == "gloo") return fmt::format("[{}]<{}>:", rank_, stream);
  return variable("OMPI_COMM_WORLD_RANK") ? fmt::format("[1,{}]<{}>:", rank_, stream)
                                          : fmt::format("[{}] ", rank_);
}

void Log::write(bool to_error, const std::string& line) const {
  const char* name = to_error ? "stderr" : "stdout";
  const std::string time = variable(line_times_variable) ? local_time("%a %b %e %H:%M:%S %Y") : "";
  const std::string text = time + tag(name) + line + "\n";
  write_to_stream(to_error ? stderr : stdout, text);
  if (!copies_.empty()) append_to_file(copies_ / name, line + "\n");
}

std::string python_value(const Flag& flag) {
  if (flag.takes == Flag::Takes::nothing) return flag.value == "true" ? "True" : "False";
  return printable(flag.value.value_or("None"));
}

std::string python_real(double value) {
  const std::string text = fmt::to_string(value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace residua::compat
