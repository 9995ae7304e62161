#pragma once

#include <span>

#include "train/options.h"

// The kinds of value that an option can have. Each gives an option that still lacks its name.
namespace residua::value {

template <class T>
using Field = std::optional<T> RunConfig::*;

[[nodiscard]] Option text(Field<std::string> field, const char* placeholder);
[[nodiscard]] Option integer(Field<Index> field, Index least, Index most);
[[nodiscard]] Option real(Field<double> field, double least, double most);
[[nodiscard]] Option toggle(Field<bool> field);
/// Such as 512M or 8G.
[[nodiscard]] Option byte_count(Field<Index> field);
/// In seconds, from such as 90, 30m, 1h30m, 2d or Slurm's 48:00:00.
[[nodiscard]] Option duration(Field<double> field, double least);
[[nodiscard]] Option cadence(Field<Cadence> field);
/// Two numbers, the lower first. With `strict`, they must differ.
[[nodiscard]] Option interval(Field<std::array<double, 2>> field, double least, double most,
                              bool strict = false);
[[nodiscard]] Option reals(Field<std::vector<double>> field, double least, double most);
/// Numbers that rise.
[[nodiscard]] Option rising(Field<std::vector<double>> field, double least, double most);
/// From 0 to 1, or a percentage with its sign.
[[nodiscard]] Option share(Field<double> field);
/// Three numbers up to `most`, or one for all three.
[[nodiscard]] Option per_channel(Field<std::array<double, 3>> field, double least, double most);

/// Lets an option also take `auto`, which sets `flag` and leaves the value open.
[[nodiscard]] Option or_auto(Option option, bool RunConfig::* flag);

/// Between commas, colons or blanks. Empty if any is not a number within the bounds.
[[nodiscard]] std::vector<double> numbers_in(std::string_view given, double least, double most);

/// `set` and `get` take and give a position in `names`.
[[nodiscard]] Option choice_by_position(
    std::span<const std::string_view> names, std::function<void(RunConfig&, std::size_t)> set,
    std::function<std::optional<std::size_t>(const RunConfig&)> get);

template <class Enum>
[[nodiscard]] Option choice(Field<Enum> field, std::span<const std::string_view> names) {
  Option option = choice_by_position(
      names, [=](RunConfig& config, std::size_t at) { config.*field = static_cast<Enum>(at); },
      [=](const RunConfig& config) -> std::optional<std::size_t> {
        if (const auto& chosen = config.*field) return static_cast<std::size_t>(*chosen);
        return std::nullopt;
      });
  option.clear = [=](RunConfig& config) { (config.*field).reset(); };
  return option;
}

}  // namespace residua::value
