// Errors as data. Code that fails states the kind, the option or file at fault, the cause and the
// remedy apart, and they are joined into a message only for display. A caller can therefore add the
// file's name, or spell the options as another tool does, without reading the message.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/index.h"
#include "residua/error.h"

namespace residua {

/// What is at fault. Members that do not apply are empty, or 0.
struct Subject {
  /// The option's name without dashes, and the value that it was given.
  std::string option = {};
  std::string value = {};
  std::string file = {};
  Index line = 0;
};

[[nodiscard]] inline Subject in_file(std::string file, Index line = 0) {
  return {.file = std::move(file), .line = line};
}

template <class T = std::string>
[[nodiscard]] Subject for_option(std::string_view name, const T& value = {}) {
  return {std::string(name), fmt::format("{}", value)};
}

/// Maps an option's name to what the user wrote for it. Any other option is spelled `--name`.
using OptionSpellings = std::map<std::string, std::string>;

/// A format string that is checked while compiling. fmt's own hides its text in some versions.
template <class... Args>
struct CheckedFormat {
  consteval CheckedFormat(const char* literal) : text(literal) {
    std::ignore = fmt::format_string<const Args&...>(literal);
  }

  const char* text;
};

template <class... Args>
using Format = std::type_identity_t<CheckedFormat<Args...>>;

/// Formatted text that knows where it mentions options. A `--name` in the format string is such a
/// mention; one inside an argument, which may be the user's own text, is not.
struct Wording {
  Wording() = default;
  template <class... Args>
  explicit Wording(Format<Args...> format, const Args&... args) {
    assign(format.text, fmt::make_format_args(args...));
  }

  void assign(fmt::string_view format, fmt::format_args args);
  [[nodiscard]] std::string text(const OptionSpellings& spellings = {}) const;

  /// Plain text and option names alternate, starting with text.
  std::vector<std::string> parts;
};

/// What the user can do about an error. It goes after the arguments of a fail function.
struct Remedy : Wording {
  using Wording::Wording;
};

}  // namespace residua

/// A Remedy travels among the cause's arguments, all of which fmt must be able to format. No
/// placeholder refers to it, so it is never printed this way.
template <>
struct fmt::formatter<residua::Remedy> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const residua::Remedy& /*remedy*/, format_context& context) {
    return context.out();
  }
};

namespace residua {

struct Problem {
  ErrorKind kind = ErrorKind::failure;
  Subject subject = {};
  Wording cause = {};
  Wording remedy = {};

  /// Joins the parts as in "run.yaml, line 2: lr 0,1: expected a number. Write 0.1."
  [[nodiscard]] std::string message(const OptionSpellings& spellings = {}) const;
};

[[noreturn]] void raise_problem(const Problem& problem);
/// Recovers the parts of a caught error. One that has none gets its message as the cause.
[[nodiscard]] Problem problem_of(const std::exception& error);

/// Throws `error` again as one in `file`, for a caller that knows the file when the thrower did
/// not.
[[noreturn]] void raise_in_file(const Error& error, const std::string& file, Index line = 0);
/// Throws `error` again with its options spelled as the user wrote them.
[[noreturn]] void raise_respelled(const Error& error, const OptionSpellings& spellings);

/// Runs `work`, and returns its result or its error as bytes that another process can unpack.
[[nodiscard]] std::string pack_result(const std::function<std::string()>& work);
/// Returns the result that pack_result() packed, or throws its error.
std::string unpack_result(std::string_view packed);

/// The type of fail, fail_usage and fail_data, which throw an Error of their kind:
///   fail_data(in_file(path), "has {} classes.", count, Remedy("Raise --classes."));
struct Thrower {
  template <class... Args>
  [[noreturn]] void operator()(const Subject& subject, Format<Args...> cause,
                               const Args&... args) const {
    const Remedy* remedy = nullptr;
    ((remedy = as_remedy(args)), ...);
    raise(subject, cause.text, fmt::make_format_args(args...), remedy);
  }
  template <class... Args>
  [[noreturn]] void operator()(Format<Args...> cause, const Args&... args) const {
    (*this)(Subject{}, cause, args...);
  }

  ErrorKind kind;

 private:
  static const Remedy* as_remedy(const Remedy& remedy) { return &remedy; }
  static const Remedy* as_remedy(const auto& /*argument*/) { return nullptr; }
  [[noreturn]] void raise(const Subject& subject, fmt::string_view cause, fmt::format_args args,
                          const Remedy* remedy) const;
};

// Without the namespace, GCC says that Verdict::fail shadows the first of these.
inline namespace throwers {
inline constexpr Thrower fail{ErrorKind::failure};
inline constexpr Thrower fail_usage{ErrorKind::usage};
inline constexpr Thrower fail_data{ErrorKind::data};
}  // namespace throwers

/// Guards an invariant of our own code, which no input should be able to break.
inline void require(bool holds, const char* invariant) {
  if (!holds) fail("internal error: expected that {}.", invariant, Remedy("Please report this."));
}

/// Runs `action`, and returns the data error that it throws, if it throws one.
template <class Action>
[[nodiscard]] std::optional<Problem> data_problem_from(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    return problem_of(error);
  }
}

/// Runs `action`, and returns the message of the data error that it throws, if it throws one.
template <class Action>
[[nodiscard]] std::optional<std::string> data_error_from(const Action& action) {
  const std::optional<Problem> problem = data_problem_from(action);
  return problem ? std::optional(problem->message()) : std::nullopt;
}

}  // namespace residua
