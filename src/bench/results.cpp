#include "bench/results.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/unicode.h"

namespace residua {
namespace {

[[noreturn]] void refuse_as_no_result(const std::string& origin) {
  fail_data(in_file(origin), "is not a whole result of Residua.",
            Remedy("Give a file that --json wrote."));
}

}  // namespace

std::string read_result_text(const std::filesystem::path& file) {
  constexpr Index max_bytes = Index{256} << 20;
  return decode_text(as_text(read_file(file, max_bytes, ErrorKind::data)), file.string(),
                     ErrorKind::data);
}

Json parse_result(std::string_view text, const std::string& origin) {
  // Copying or printing JSON recurses, so a deeply nested file would overflow the stack.
  constexpr int max_depth = 16;
  Json json = Json::parse(
      text,
      [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
        if (depth > max_depth) refuse_as_no_result(origin);
        return true;
      },
      /*allow_exceptions=*/false);
  const auto version = number_in(json, "schema_version");
  if (!version) refuse_as_no_result(origin);
  if (*version > schema_version) {
    fail_data(in_file(origin), "is from a newer Residua, with schema {}.", *version,
              Remedy("Use that version."));
  }
  return json;
}

Json read_result(const std::filesystem::path& file) {
  // Parsing takes ten times a file's size, so a large one must first begin as a result does.
  if (const InputFile whole(file);
      whole.size() > Index{8} << 20 &&
      as_text(whole.read(0, 1024)).find("\"schema_version\"") == std::string_view::npos)
    refuse_as_no_result(file.string());
  Json json = parse_result(read_result_text(file), file.string());
  using_result(file.string(), [&] { std::ignore = json.at("command").get<std::string>(); });
  return json;
}

std::vector<Json> runs_in(const Json& result) {
  if (result.at("command") == "train" && result.contains("step_seconds"))
    return std::vector<Json>(1, result);
  if (result.at("command") != "bench" || result.contains("allreduce") ||
      !result.value("executed", true))
    return {};
  return result.contains("runs") ? result.at("runs").get<std::vector<Json>>()
                                 : std::vector<Json>(1, result);
}

std::vector<double> step_seconds_in(const Json& run, const std::string& origin) {
  auto seconds = run.at("step_seconds").get<std::vector<double>>();
  if (seconds.empty() || std::ranges::min(seconds) <= 0)
    fail_data(in_file(origin), "has no step times, or some of zero.", Remedy("Run bench again."));
  return seconds;
}

void using_result(const std::string& origin, const std::function<void()>& use) try {
  use();
} catch (const Json::exception& error) {
  fail_data(in_file(origin), "is not as Residua wrote it ({:.200}).", error.what(),
            Remedy("Write it again with --json."));
}

}  // namespace residua
