// The flags of a replaced tool. Every flag that the tool has is declared as honoured, noted or
// refused, and reading one marks it. A flag that was given but never read gets a notice, so that
// none is dropped in silence.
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
  /// After the first, these are in the order of their marks in a declaration: ? + ~ *.
  enum class Takes {
    value,
    /// The flag is a switch, which is true or false.
    nothing,
    /// The flag takes one or more values, which are stored with commas between.
    list,
    /// The value is optional, and is empty for the bare flag.
    value_or_nothing,
    /// The flag may be repeated, and its values are stored one to a line.
    many,
  };
  enum class Handling {
    honoured,
    /// The flag cannot change the result, and is accepted with a notice.
    noted,
    /// The flag is a usage error unless it has its default value.
    refused,
  };

  /// The flag's spellings, without dashes. Messages use the first.
  Words names;
  Takes takes = Takes::value;
  Handling handling = Handling::honoured;
  /// Why the flag is noted or refused.
  std::string reason = {};
  std::optional<std::string> default_value = {};
  std::optional<std::string> value = {};
  bool given = false;
  bool read = false;
};

/// All of a tool's flags. The functions that read a value throw a usage error if it does not fit.
class Flags {
 public:
  /// `prefix` stands before a name in messages.
  explicit Flags(std::string prefix = "--") : prefix_(std::move(prefix)) {}

  // These take declarations with blanks between, such as "batch_size|b=256 xla? lr-decay+=35,75".
  // After the names comes ? for a switch, + for a list, ~ for an optional value or * for a flag
  // that may be repeated, and then = and the default.
  void honour(std::string_view declarations);
  void note(std::string_view declarations, const std::string& reason);
  void refuse(std::string_view declarations, const std::string& reason);

  void note_unknown(const std::string& name, const std::string& reason) {
    flags_.push_back(
        {.names = {name}, .handling = Flag::Handling::noted, .reason = reason, .given = true});
  }

  /// Finds a flag by any of its names, without marking it as read. Returns null if there is none.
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
  // These two are like integer() and real(), but a missing value is an error.
  [[nodiscard]] Index count(std::string_view name, Index least = 1, Index most = Index{1} << 40);
  [[nodiscard]] double number(std::string_view name, double least = 0,
                              double most = std::numeric_limits<float>::max());

  /// Throws a usage error that begins with the flag and its value.
  [[noreturn]] void reject(std::string_view name, const std::string& why);

  /// Returns a line for each reason why flags that were given have had no effect.
  [[nodiscard]] Words notices() const;
  [[nodiscard]] std::string help(const std::string& tool) const;
  /// Lists all flags for --help, grouped by how they are handled and why.
  [[nodiscard]] std::string list_by_handling() const;

  /// The command that a launcher is to start: its arguments from the first that is no flag.
  Words command;

 private:
  void declare(std::string_view declarations, Flag::Handling handling, const std::string& reason);
  [[nodiscard]] Flag& declared(std::string_view name);

  std::string prefix_;
  std::vector<Flag> flags_;
};

/// Parses a Boolean as absl or YAML spells it, in any letter case.
[[nodiscard]] std::optional<bool> parse_truth(std::string_view text);

/// Parses a command line as Python's absl does, with its own flags such as --flagfile. It declares
/// --help and --print-native, and throws if a flag that is given is refused.
void parse_as_absl(Flags& flags, const Words& arguments);

/// Works like parse_as_absl(), but follows Python's argparse. With `takes_command`, the first
/// argument that is no flag begins `flags.command`.
void parse_as_argparse(Flags& flags, const Words& arguments, bool takes_command = false);

/// Splits at blanks outside quotes, and expands nothing.
[[nodiscard]] Words split_as_shell(std::string_view text);

}  // namespace residua::compat
