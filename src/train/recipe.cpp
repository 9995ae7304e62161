#include "train/recipe.h"

#include <fmt/format.h>

#include <map>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/text.h"
#include "train/options.h"

namespace residua {
namespace {

std::string describe_split(const std::optional<ImageSet>& set) {
  if (!set) return "none";
  const std::uint32_t checksum = crc32c(join(set->classes, "\n"), crc32c(bytes_in(set->labels)));
  return fmt::format("{} images with the labels {:08x}", set->size(), checksum);
}

}  // namespace

std::string recipe_of(const Job& job) {
  std::string lines = fmt::format(
      "the training split: {}\nthe validation split: {}\nglobal-batch-size: {}\n",
      describe_split(job.data.train), describe_split(job.data.validation), job.global_batch_size());
  if (job.config.weights) lines += fmt::format("weights: {:08x}\n", job.weights_checksum);
  for (const Option& option : all_options()) {
    const auto value = option.print(job.config);
    if (value && option.in_recipe) lines += fmt::format("{}: {}\n", option.name, printable(*value));
  }
  return lines;
}

std::string extensible_part(const std::string& recipe) {
  std::vector<std::string> lines = lines_with_text(recipe);
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("epochs:") || line.starts_with("steps:") ||
           line.starts_with("the validation split:");
  });
  return join(lines, "\n");
}

std::optional<std::string> first_difference(const std::string& lines, std::string_view here,
                                            const std::string& others, std::string_view there) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const int side : {0, 1}) {
    for (const std::string& line : lines_with_text(side == 0 ? lines : others)) {
      const std::size_t colon = line.find(':');
      values.try_emplace(line.substr(0, colon), std::array<std::string, 2>{"not set", "not set"})
          .first->second[side] = trim(line.substr(colon + 1));
    }
  }
  // The batch size comes first, because other defaults follow from it.
  auto differing = values.find("global-batch-size");
  if (differing == values.end() || differing->second[0] == differing->second[1]) {
    differing = std::ranges::find_if(
        values, [](const auto& entry) { return entry.second[0] != entry.second[1]; });
  }
  if (differing == values.end()) return std::nullopt;
  return fmt::format("{} is {} {} and {} {}", differing->first, differing->second[0], here,
                     differing->second[1], there);
}

}  // namespace residua
