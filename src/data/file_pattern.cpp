#include "data/file_pattern.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>

#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Writes {007..010} out as {007,008,009,010}, which glob() understands.
std::string with_ranges_listed(const std::string& pattern) {
  constexpr Index most = 100'000;
  const std::size_t open = pattern.rfind('{');
  const std::size_t dots = pattern.find("..", open);
  const std::size_t close = pattern.find('}', dots);
  if (close == std::string::npos) return pattern;
  const auto first = parse_integer(pattern.substr(open + 1, dots - open - 1));
  const auto last = parse_integer(pattern.substr(dots + 2, close - dots - 2));
  if (!first || !last || *first < 0 || *last < *first || *last - *first > most) return pattern;
  std::vector<std::string> numbers;
  for (Index i = 0; i <= *last - *first; ++i) {
    numbers.push_back(fmt::format("{:0{}}", *first + i, dots - open - 1));
  }
  return pattern.substr(0, open + 1) + join(numbers, ",") + pattern.substr(close);
}

}  // namespace

std::vector<fs::path> files_matching(const std::string& pattern) {
  glob_t found{};
  glob(with_ranges_listed(pattern).c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
  std::vector<fs::path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(files, [](const fs::path& file) { return file.extension() == ".idx"; });
  std::ranges::sort(files);
  return files;
}

}  // namespace residua
