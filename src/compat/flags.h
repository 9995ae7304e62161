#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua::compat {

using Words = std::vector<std::string>;

/// A flag of a replaced tool, or a key of its configuration, with its value.
struct Flag {
  enum class Takes {
    value,
    /// It is true or false.
    nothing,
    /// One or more, which are kept with commas between.
    list,
    /// The bare flag has an empty value.
    value_or_nothing,
    /// It may be repeated, and the values are kept a line each.
    many,
  };
  enum class Fate {
    honoured,
    /// It cannot change the result.
    noted,
    /// Unless it has its usual value.
    refused,
  };

  /// The first is the one that the code uses.
  Words names;
  Takes takes = Takes::value;
  Fate fate = Fate::honoured;
  std::string reason = {};
  std::optional<std::string> usual = {};
  std::optional<std::string> value = {};
  bool given = false;
  bool read = false;
};

/// All of a tool's flags. It notices which are read, so that none is dropped in silence. A value
/// that does not fit is a usage error.
class Flags {
 public:
  /// `prefix` stands before a name in messages.
  explicit Flags(std::string prefix = "--") : prefix_(std::move(prefix)) {}

  // Each takes declarations with blanks between, such as "batch_size|b=256 xla? lr-decay+=35,75".
  // After the names comes ? for a switch, + for a list, ~ for an optional value or * for many, and
  // then = and the usual value.
  void honour(std::string_view declarations);
  void note(std::string_view declarations, const std::string& reason);
  void refuse(std::string_view declarations, const std::string& reason);

  void note_unknown(const std::string& name, const std::string& reason) {
    flags_.push_back({.names = {name}, .fate = Flag::Fate::noted, .reason = reason, .given = true});
  }

  /// By any of its names. Null if there is none.
  [[nodiscard]] Flag* find(std::string_view name);
  [[nodiscard]] const std::vector<Flag>& all() const { return flags_; }
  [[nodiscard]] Words names() const;
  [[nodiscard]] std::string spelled(std::string_view name) const {
    return prefix_ + std::string(name);
  }
  void set(Flag& flag, std::optional<std::string> value);
  /// Throws a usage error for the first flag that is refused.
  void check_refusals() const;

  [[nodiscard]] bool given(std::string_view name) { return declared(name).given; }
  [[nodiscard]] std::optional<std::string> text(std::string_view name);
  [[nodiscard]] bool on(std::string_view name);
  [[nodiscard]] std::string choice(std::string_view name, const Words& choices);
  [[nodiscard]] Words list(std::string_view name);
  [[nodiscard]] std::optional<Index> integer(std::string_view name, Index least,
                                             Index most = Index{1} << 40);
  [[nodiscard]] std::optional<double> real(std::string_view name, double least = 0,
                                           double most = std::numeric_limits<float>::max());
  [[nodiscard]] std::vector<double> reals(std::string_view name, double most = 1e12);
  // These two are for flags that must have a value.
  [[nodiscard]] Index count(std::string_view name, Index least = 1, Index most = Index{1} << 40);
  [[nodiscard]] double number(std::string_view name, double least = 0,
                              double most = std::numeric_limits<float>::max());

  /// Throws a usage error that begins with the flag and its value.
  [[noreturn]] void reject(std::string_view name, const std::string& why);

  /// A line for each reason why flags that were given have had no effect.
  [[nodiscard]] Words notices() const;
  [[nodiscard]] std::string help(const std::string& tool) const;
  /// What becomes of each flag, by its fate.
  [[nodiscard]] std::string fates() const;

  /// Of a launcher: all from its first argument that is no flag.
  Words command;

 private:
  void declare(std::string_view declarations, Flag::Fate fate, const std::string& reason);
  [[nodiscard]] Flag& declared(std::string_view name);

  std::string prefix_;
  std::vector<Flag> flags_;
};

/// As absl spells them, in any letter case, and YAML too.
[[nodiscard]] std::optional<bool> parse_truth(std::string_view text);

}  // namespace residua::compat
