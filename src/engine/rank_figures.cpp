#include "engine/rank_figures.h"

#include <fmt/format.h>

#include <cmath>

#include "base/binary.h"
#include "base/text.h"

namespace residua {

std::vector<RankTimes> gather_times(World& world, const RankTimes& own) {
  std::vector<RankTimes> all;
  for (const std::string& bytes : world.gather(bytes_of(own)))
    all.push_back(number_at<RankTimes>(bytes));
  return all;
}

std::vector<double> slowest_of_ranks(World& world, std::vector<double> own) {
  for (const std::string& bytes : world.gather(std::string(bytes_in(own)))) {
    std::ranges::transform(own, values_in<std::vector<double>>(bytes), own.begin(),
                           [](double a, double b) { return std::max(a, b); });
  }
  return own;
}

std::map<std::string, std::string> with_other_ranks_values(
    World& world, const std::map<std::string, std::string>& own) {
  std::string lines;
  for (const auto& [name, value] : own) lines += fmt::format("{}={}\n", name, value);
  const std::vector<std::string> all = lines_with_text(join(world.gather(lines), ""));
  std::map<std::string, std::string> joined;
  for (const std::string& line : std::set(all.begin(), all.end())) {
    std::string& values = joined[line.substr(0, line.find('='))];
    values += (values.empty() ? "" : ", ") + line.substr(line.find('=') + 1);
  }
  return joined;
}

std::vector<Check> with_other_ranks_failures(World& world, std::vector<Check> own) {
  if (world.size() == 1) return own;
  std::string failures;
  for (const Check& check : own) {
    if (!check.passed())
      failures +=
          fmt::format("{}{}{}\n", bytes_of(check.error), bytes_of(check.tolerance), check.name);
  }
  std::erase_if(own, std::not_fn(&Check::passed));
  int rank = 0;
  for (const std::string& text : world.gather(failures)) {
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t name = at + 2 * sizeof(double);
      const std::size_t end = text.find('\n', name);
      own.push_back({fmt::format("rank {} on {}: {}", rank, world.hosts()[rank],
                                 text.substr(name, end - name)),
                     number_at<double>(text, at), number_at<double>(text, at + sizeof(double))});
      at = end + 1;
    }
    ++rank;
  }
  return own;
}

EnergyUse gather_energy(World& world, const Consumption& own, Index images) {
  const std::vector<std::string> sources = world.gather(own.source);
  const bool counted_by_another = std::ranges::any_of(world.neighbours(), [&](int rank) {
    return rank < world.rank() && sources[rank] == own.source;
  });
  // A rank that cannot read its energy makes the sum NaN.
  std::array joules{own.joules.value_or(NAN) * (counted_by_another ? 0 : 1)};
  world.sum(joules);
  EnergyUse use;
  if (images > 0 && !std::isnan(joules[0]))
    use.joules_per_image = joules[0] / static_cast<double>(images);
  std::vector<std::string> fields{own.throttling ? "readable" : ""};
  for (const auto& [reason, share] : own.throttling.value_or(std::map<std::string, double>()))
    fields.insert(fields.end(), {reason, bytes_of(share)});
  for (const std::string& packed : world.gather(pack_strings(fields))) {
    fields = unpack_strings(packed);
    auto& throttling = use.throttling.emplace_back();
    if (!fields[0].empty()) throttling.emplace();
    for (std::size_t i = 1; i < fields.size(); i += 2)
      throttling->emplace(fields[i], number_at<double>(fields[i + 1]));
  }
  return use;
}

std::set<Index> skipped_by_any(World& world, const std::set<Index>& own) {
  std::set<Index> all;
  const std::vector<Index> listed(own.begin(), own.end());
  for (const std::string& bytes : world.gather(std::string(bytes_in(listed)))) {
    const auto samples = values_in<std::vector<Index>>(bytes);
    all.insert(samples.begin(), samples.end());
  }
  return all;
}

}  // namespace residua
