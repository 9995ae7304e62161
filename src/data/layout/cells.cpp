#include "data/layout/cells.h"

#include <algorithm>

#include "base/text.h"

namespace residua {

std::optional<bool> truth_of(std::string_view cell) {
  std::string word = lowercase(cell);
  std::ranges::replace(word, ',', '.');
  if (word == "true" || word == "yes" || parse_real(word) == 1) return true;
  if (word == "false" || word == "no" || parse_real(word) == 0) return false;
  return std::nullopt;
}

bool is_missing(std::string_view cell) {
  // A dash, or "none" other than as Python spells it, may as well mean 0.
  constexpr std::array<std::string_view, 11> words{"",     "na",   "n/a", "#n/a", "<na>", "nan",
                                                   "-nan", "null", "\\n", "?",    "."};
  return cell == "None" || std::ranges::count(words, lowercase(cell)) > 0;
}

std::optional<double> number_in(std::string_view cell) {
  constexpr std::string_view typeset_minus = "\xe2\x88\x92";
  std::string text(cell);
  if (text.starts_with(typeset_minus)) text.replace(0, typeset_minus.size(), 1, '-');
  std::ranges::replace(text, ',', '.');
  return parse_real(text);
}

}  // namespace residua
