#pragma once

#include <functional>
#include <string>
#include <vector>

namespace residua::testing {

/// One of our own parsers, for property tests and for libFuzzer.
struct Reader {
  std::string name;
  /// Valid inputs.
  std::vector<std::string> samples;
  /// Reads all there is. It may throw a data error, and nothing else.
  std::function<void(const std::string&)> read;
};

[[nodiscard]] std::vector<Reader> all_readers();

}  // namespace residua::testing
