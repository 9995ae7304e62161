#include "comm/launch/run_status.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "base/streams.h"
#include "base/text.h"

namespace residua {
namespace {

constexpr std::string_view status_mark = "residua-run-status ";

}  // namespace

void tell_supervisor(const RunStatus& status) {
  if (!variable(attempt_variable)) return;
  write_to_stream(stderr, fmt::format("{}{} {} {:d}\n", status_mark, status.first_step,
                                      status.saved_step, status.ended));
}

std::optional<RunStatus> run_status_in(std::string_view line) {
  const std::size_t at = line.find(status_mark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::vector<std::string_view> words =
      split(trim(line.substr(at + status_mark.size())), ' ');
  if (words.size() != 3) return std::nullopt;
  const auto first = parse_integer(words[0]);
  const auto saved = parse_integer(words[1]);
  if (!first || !saved) return std::nullopt;
  return RunStatus{*first, *saved, words[2] == "1"};
}

}  // namespace residua
