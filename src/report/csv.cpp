#include "report/csv.h"

namespace residua {

std::string csv_cell(std::string_view text) {
  const std::size_t start = text.find_first_not_of(' ');
  const bool formula = start != std::string_view::npos && text.find_first_of("=+-@\t\r\n") == start;
  // In some countries spreadsheets split at semicolons, so a formula could begin after one.
  if (!formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos)
    return std::string(text);
  std::string cell = formula ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace residua
