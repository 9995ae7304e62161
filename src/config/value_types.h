// The types of value that an option can have. Each function binds one to a member of the settings.
#pragma once

#include <span>

#include "config/options.h"

namespace residua::value {

[[nodiscard]] ValueType text(std::string& member, const char* placeholder);
[[nodiscard]] ValueType integer(Index& member, Index least, Index most);
[[nodiscard]] ValueType real(double& member, double least, double most);
[[nodiscard]] ValueType toggle(bool& member);
/// Takes a size such as 512M or 8G.
[[nodiscard]] ValueType byte_count(Index& member);
/// Takes 90, 30m, 1h30m, 2d or Slurm's 48:00:00, and stores seconds.
[[nodiscard]] ValueType duration(double& member, double least);
[[nodiscard]] ValueType cadence(Cadence& member);
/// Takes two numbers, the lower first.
[[nodiscard]] ValueType interval(std::array<double, 2>& member, double least, double most);
/// Takes one number or more. With `rising`, each must be above the one before.
[[nodiscard]] ValueType reals(std::vector<double>& member, double least, double most,
                              bool rising = true);
/// Takes a number from 0 to 1, or a percentage with its sign.
[[nodiscard]] ValueType share(double& member);
/// Takes a number for each channel, or one for all, which is stored three times.
[[nodiscard]] ValueType per_channel(std::vector<double>& member, double least, double most);
/// Takes a whole number from 1 for each channel.
[[nodiscard]] ValueType bands(std::vector<Index>& member);
/// Takes a pair of numbers for each channel, or one pair for all.
[[nodiscard]] ValueType intensity_ranges(std::vector<IntensityRange>& member);
/// Takes a square's side, or a height and a width as in 96x320.
[[nodiscard]] ValueType image_size(std::array<Index, 2>& member, Index most);
/// Takes none, quarter, any or the largest angle in degrees.
[[nodiscard]] ValueType rotation(Rotation& member);

using Names = std::span<const std::string_view>;

/// Takes one of `names`, and stores it.
[[nodiscard]] ValueType choice(std::string& member, Names names);
/// Takes one of `names`, and stores its position in an enumeration that has the size of an int.
[[nodiscard]] ValueType enumerator(void* member, Names names);

template <class Enum>
[[nodiscard]] ValueType choice(Enum& member, Names names) {
  static_assert(std::is_enum_v<Enum> && sizeof(Enum) == sizeof(int));
  return enumerator(&member, names);
}

/// Reads numbers between commas, colons or blanks. The result is empty if any word is not a number.
[[nodiscard]] std::vector<double> numbers_in(std::string_view given);

}  // namespace residua::value
