#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lowercase(std::string_view text);
/// Splits at each separator, and keeps empty pieces.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);
/// Returns the lines that are not blank, trimmed.
[[nodiscard]] std::vector<std::string> lines_with_text(std::string_view text);
[[nodiscard]] std::string join(const std::vector<std::string>& words, std::string_view between);

/// Parses the whole of `text`; infinities and NaN are not numbers here.
[[nodiscard]] std::optional<Index> parse_integer(std::string_view text);
[[nodiscard]] std::optional<double> parse_real(std::string_view text);

/// Returns the candidate that `word` is most likely a typo or an abbreviation of, if any is close.
[[nodiscard]] std::optional<std::string> nearest(std::string_view word,
                                                 const std::vector<std::string>& candidates);
/// Words a remedy for an unknown word: "Did you mean ...?" if a candidate is close, else the list.
[[nodiscard]] std::string suggest(std::string_view word,
                                  const std::vector<std::string>& candidates);

/// Spells out control characters, so that a file or class name cannot steer the terminal.
[[nodiscard]] std::string printable(std::string_view text);

/// Quotes a word, if need be, so that a shell takes it literally.
[[nodiscard]] std::string shell_word(const std::string& word);

[[nodiscard]] std::string format_bytes(Index bytes);
[[nodiscard]] std::string format_duration(double seconds);
/// Formats as in "00010203-0405-0607-0809-0a0b0c0d0e0f".
[[nodiscard]] std::string format_uuid(const std::array<unsigned char, 16>& bytes);
/// Formats the numbers in order as ranges, as in "0-3,8", each padded with zeros to `digits`.
[[nodiscard]] std::string format_ranges(std::vector<Index> numbers, std::size_t digits = 0);
/// Separates the thousands, as in "25,557,032".
[[nodiscard]] std::string format_count(Index count);
/// Returns text such as "1 image" or "1,024 images".
[[nodiscard]] std::string counted(Index count, std::string_view noun);

}  // namespace residua
