// Reads the results that --json has written. They come from the user, so any fault in one is a data
// error that names its file, `origin`.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json_fwd.h"

namespace residua {

/// Reads a text file of bounded size, and returns it as UTF-8.
[[nodiscard]] std::string read_result_text(const std::filesystem::path& file);

/// Parses a JSON object, which must have a schema version that this program knows.
[[nodiscard]] Json parse_result(std::string_view text, const std::string& origin);

/// Reads and parses a result, which must also say which command wrote it.
[[nodiscard]] Json read_result(const std::filesystem::path& file);

/// Returns the timed runs in a result of bench or of `as`: the result itself, or the runs of its
/// sweep.
[[nodiscard]] std::vector<Json> runs_in(const Json& result);

/// Returns a run's step times. There is at least one, and all are above zero.
[[nodiscard]] std::vector<double> step_seconds_in(const Json& run, const std::string& origin);

/// Runs `use`, and turns a JSON key that it finds missing or of the wrong type into a data error.
void using_result(const std::string& origin, const std::function<void()>& use);

}  // namespace residua
