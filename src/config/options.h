// An option is declared once, in option_table.cpp. Its flag, YAML key, help, default and checks,
// and its part in config.yaml and in resuming, all follow from that entry.
#pragma once

#include <cstdint>
#include <functional>

#include "config/settings.h"

namespace residua {

/// Each is a bit, so that a set of commands is their bitwise or.
enum class Command : std::uint32_t {
  train = 1 << 0,
  bench = 1 << 1,
  verify = 1 << 2,
  eval = 1 << 3,
  predict = 1 << 4,
  export_model = 1 << 5,
  fetch = 1 << 6,
  data_check = 1 << 7,
  data_bench = 1 << 8,
  data_pack = 1 << 9,
  data_index = 1 << 10,
  data_preview = 1 << 11,
  monitor = 1 << 12,
  diagnose = 1 << 13,
  compare = 1 << 14,
  report = 1 << 15,
  cache = 1 << 16,
  models = 1 << 17,
};

constexpr Command operator|(Command a, Command b) {
  return static_cast<Command>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

constexpr bool is_any_of(Command command, Command set) { return (command | set) == set; }

/// These commands take trained weights as they are.
inline constexpr Command inferring = Command::eval | Command::predict | Command::export_model;

namespace trait {
inline constexpr unsigned none = 0;
/// It defines what is trained, and not merely how that is computed, as the precision or the device
/// do. It is part of the run's identity, so a resumed run inherits it and may not change it, and
/// all ranks must give the same.
inline constexpr unsigned affects_result = 1U << 0U;
/// A resumed run inherits it too, but may change it. This suits options that say where the data
/// is, since the identity holds the data's size and labels.
inline constexpr unsigned inherited = 1U << 1U;
/// It decides which collectives a rank takes part in, so ranks that differ would hang.
inline constexpr unsigned same_on_all_ranks = 1U << 2U;
/// It stays out of config.yaml, because it only says what is written and where.
inline constexpr unsigned unsaved = 1U << 3U;
/// The libraries refuse it, because it would take over a part of their caller's process.
inline constexpr unsigned command_line_only = 1U << 4U;
/// Its value may be a path to read. No output may land on it, and it is saved as an absolute one.
inline constexpr unsigned input_path = 1U << 5U;
/// bench records it, and compare refuses two results in which it differs.
inline constexpr unsigned shapes_benchmark = 1U << 6U;
/// bench takes a list of values for it, and makes a run of each.
inline constexpr unsigned sweepable = 1U << 7U;
/// It also takes `auto`, which leaves the value to be chosen.
inline constexpr unsigned takes_auto = 1U << 8U;
/// `train --help` lists it first.
inline constexpr unsigned popular = 1U << 9U;
/// Only a whole command acts on it, so the functions that take a Dataset refuse it.
inline constexpr unsigned needs_command = 1U << 10U;
/// It says which images are read, so a loaded model takes it anew with each call.
inline constexpr unsigned chooses_images = 1U << 11U;
}  // namespace trait

/// What an output path receives. train/overwriting.cpp knows an earlier output of each kind.
enum class OutputKind {
  result,
  /// It may replace any result but one of bench or `as`, which a glob after --json would put there.
  comparison,
  table,
  embeddings,
  trace,
  mlperf_log,
  onnx,
  preview,
  page,
  weights,
  metrics,
  dali_index,
  /// Its writer keeps a copy of any other file that has this name.
  backed_up,
  folder,
  run_folder,
  export_folder,
  records_folder,
  index_folder,
};

/// How one member of the settings is read from text and written as text. value_types.h makes these.
struct ValueType {
  /// The member, within the table's own RunSettings.
  const void* member = nullptr;
  /// This shows the value's form in the help. It is empty for a switch.
  std::string placeholder;
  /// Sets the member, or returns false if the text is not a valid value.
  std::function<bool(void* member, std::string_view text)> parse;
  /// Returns nothing if the member holds no valid value.
  std::function<std::optional<std::string>(const void* member)> print;
  /// An error says what was `expected`, or else suggests one of the `choices`.
  std::string expected;
  std::vector<std::string> choices = {};
};

struct Option {
  std::string name;
  ValueType type;
  Command commands;
  unsigned traits = 0;
  std::string help;
  /// Describes a default that is not one fixed value. It is empty if the table assigns the default.
  std::string default_rule;
  /// The heading in the help, which has no other effect.
  std::string heading;
  /// It is in effect only while the option `owner` has one of `owner_values`, or any value if they
  /// are empty.
  std::string owner = {};
  std::vector<std::string> owner_values = {};
  /// Another way to say the same thing. A flag for either replaces a file's value for both.
  std::string alternative = {};
  /// For these commands, its value is a path to write. The first entry that matches counts.
  std::vector<std::pair<Command, OutputKind>> outputs = {};

  [[nodiscard]] std::optional<OutputKind> output_of(Command command) const;
  [[nodiscard]] bool has(unsigned trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool applies_to(Command command) const { return is_any_of(command, commands); }
  [[nodiscard]] bool is_switch() const { return type.placeholder.empty(); }
  /// `value_of` gives the value of any option by its name.
  [[nodiscard]] bool in_effect(
      const std::function<std::optional<std::string>(const Option&)>& value_of) const;
  [[nodiscard]] bool in_effect(const RunSettings& settings) const;

  /// Returns the address of the option's member in `settings`.
  [[nodiscard]] const void* member_in(const RunSettings& settings) const;
  /// Sets the member. A bad value is a usage error about this option.
  void assign(RunSettings& settings, std::string_view text) const;
  /// Returns the member in the form that assign() takes, or nothing if it has no value.
  [[nodiscard]] std::optional<std::string> text_in(const RunSettings& settings) const {
    return type.print(member_in(settings));
  }
  /// These word the default and the owner, as in "--optimizer adam or adamw", for people.
  [[nodiscard]] std::string owner_text() const;
  [[nodiscard]] std::string default_text() const;
  /// Returns the help with those two, as whole sentences.
  [[nodiscard]] std::string full_help() const;
};

/// Lists the options in the order of the help. An owner comes before the options that it owns.
[[nodiscard]] const std::vector<Option>& all_options();
/// Holds the defaults that the table assigns.
[[nodiscard]] const RunSettings& table_defaults();

/// Finds an option by its flag's name, in any letter case and with '-' or '_'. An unknown name is a
/// usage error that suggests the nearest.
[[nodiscard]] const Option& option_named(std::string_view name);

}  // namespace residua
