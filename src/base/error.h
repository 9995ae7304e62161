#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>

#include "residua/error.h"

namespace residua {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::failure, fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::usage, fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_data(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::data, fmt::format(text, std::forward<Args>(args)...));
}

/// Guards an invariant of our own code, which no input should be able to break.
inline void require(bool holds, const char* invariant) {
  if (!holds) fail("internal error: expected that {}. Please report this.", invariant);
}

/// The message of the data error that `action` throws, if it throws one.
template <class Action>
[[nodiscard]] std::optional<std::string> data_error_from(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    return error.what();
  }
}

}  // namespace residua
