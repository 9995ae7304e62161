#pragma once

#include <fmt/format.h>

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

}  // namespace residua
