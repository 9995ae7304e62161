#pragma once

#include <filesystem>

#include "base/error.h"
#include "base/json.h"

// Reading what --json has written.
namespace residua {

/// The text of a file that a user names, as UTF-8.
[[nodiscard]] std::string read_result_text(const std::filesystem::path& file);

/// An object with a schema version that we know. Anything else is a data error that names `origin`.
[[nodiscard]] Json parse_result(std::string_view text, const std::string& origin);

/// Such an object, which also says which command wrote it.
[[nodiscard]] Json read_result(const std::filesystem::path& file);

/// The timed runs in a result of bench: itself, or those of its sweep.
[[nodiscard]] std::vector<Json> runs_in(const Json& result);

/// Every one of its steps. They are at least one, and all are above zero.
[[nodiscard]] std::vector<double> step_seconds_in(const Json& run, const std::string& origin);

/// Gives what `use` makes of a result. A key that is missing or of the wrong type is a data error.
template <class Use>
auto using_result(const std::string& origin, const Use& use) {
  try {
    return use();
  } catch (const Json::exception& error) {
    fail_data(in_file(origin), "is not as Residua wrote it ({:.200}).", error.what(),
              Remedy("Write it again with --json."));
  }
}

}  // namespace residua
