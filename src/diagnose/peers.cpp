#include "diagnose/peers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace residua {
namespace {

using Members = std::vector<std::size_t>;

/// Many peers are compared, some after every round, so 95% would raise false alarms.
constexpr Confidence confidence = Confidence::percent99;

template <class Value>
std::vector<double> sorted_values(const Members& members, const Value& value_of) {
  std::vector<double> values(members.size());
  std::ranges::transform(members, values.begin(), value_of);
  std::ranges::sort(values);
  return values;
}

/// Finds the highest mode by a mean shift from the top: the group takes in all that lie within
/// `window` below its median, until it stops growing. `by_speed` has the fastest first.
Members fastest_group(std::span<const std::size_t> by_speed, const std::vector<Estimate>& speeds,
                      double window) {
  std::size_t size = 1;
  const auto level = [&](std::size_t place) { return speeds[by_speed[place]].value; };
  while (size < by_speed.size() &&
         level(size) >= std::midpoint(level((size - 1) / 2), level(size / 2)) - window)
    ++size;
  return {by_speed.begin(), by_speed.begin() + static_cast<Index>(size)};
}

struct Groups {
  Members all;
  Members standard;
  /// These are the fastest, if they are too few to be the standard. One device, or one node in
  /// hundreds, may have been given a higher power limit, and must not condemn all the others.
  Members few;
};

Groups group_by_speed(const std::vector<Estimate>& speeds, double tolerance) {
  Groups groups{Members(speeds.size()), {}, {}};
  Members& all = groups.all;
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(all, std::greater(), [&](std::size_t i) { return speeds[i].value; });
  const double noise =
      sorted_values(all, [&](std::size_t i) { return speeds[i].error; })[all.size() / 2];
  const double window = std::max(tolerance / 2, 3 * noise);
  groups.standard = fastest_group(all, speeds, window);
  for (std::size_t seen = groups.standard.size();
       all.size() > 2 && seen < all.size() &&
       (groups.standard.size() == 1 || 10 * seen < all.size());
       seen += groups.standard.size()) {
    if (groups.few.empty()) groups.few = groups.standard;
    groups.standard = fastest_group(std::span(all).subspan(seen), speeds, window);
  }
  return groups;
}

/// Returns, for each member, its value less the median of the `group`'s others. The only member of
/// a group is set against all the others.
std::vector<double> against_group(const std::vector<double>& values, const Members& group) {
  const std::vector<double> sorted = sorted_values(group, [&](std::size_t i) { return values[i]; });
  const double median = quantile(sorted, 0.5);
  std::vector<double> differences(values.size());
  std::ranges::transform(values, differences.begin(), [&](double own) { return own - median; });
  std::vector<double> others = group.size() > 1 ? sorted : values;
  std::ranges::sort(others);
  for (const std::size_t i : group)
    differences[i] = values[i] - median_of_others(others, values[i]);
  return differences;
}

/// `compare` gives every member's change against a group.
template <class Compare>
std::vector<Standing> standings_in(const Groups& groups, const Compare& compare) {
  const bool minority = groups.all.size() > 2 && 2 * groups.standard.size() <= groups.all.size();
  std::vector<Standing> standings;
  for (const Change& change : compare(groups.standard)) standings.push_back({change, minority});
  if (groups.few.empty()) return standings;
  const std::vector<Change> against_few = compare(groups.few);
  for (std::size_t i = 0; i < standings.size(); ++i) standings[i].against_few = against_few[i];
  return standings;
}

}  // namespace

std::vector<Standing> compare_speeds(const std::vector<Estimate>& speeds, double tolerance) {
  std::vector<double> levels(speeds.size());
  std::ranges::transform(speeds, levels.begin(), &Estimate::value);
  return standings_in(group_by_speed(speeds, tolerance), [&](const Members& group) {
    // A median is the surer the more members it has.
    const double error =
        sorted_values(group, [&](std::size_t i) { return speeds[i].error; })[group.size() / 2] /
        std::sqrt(std::max(1.0, static_cast<double>(group.size()) / 2));
    const std::vector<double> differences = against_group(levels, group);
    std::vector<Change> changes;
    changes.reserve(speeds.size());
    for (const Estimate& own : speeds) {
      const Estimate peers{own.value - differences[changes.size()], error, own.degrees_of_freedom};
      changes.push_back(change_of(own - peers, confidence));
    }
    return changes;
  });
}

std::vector<Standing> compare_rounds(const std::vector<std::vector<double>>& speeds,
                                     double tolerance) {
  const std::size_t rounds = std::ranges::min(speeds, {}, &std::vector<double>::size).size();
  const auto estimates_against = [&](const Members& group) {
    std::vector<std::vector<double>> ratios(speeds.size());
    for (std::size_t round = 0; round < rounds; ++round) {
      std::vector<double> levels(speeds.size());
      std::ranges::transform(speeds, levels.begin(),
                             [&](const std::vector<double>& own) { return std::log(own[round]); });
      const std::vector<double> differences = against_group(levels, group);
      for (std::size_t i = 0; i < speeds.size(); ++i) ratios[i].push_back(differences[i]);
    }
    std::vector<Estimate> estimates(speeds.size());
    std::ranges::transform(ratios, estimates.begin(), estimate_mean);
    return estimates;
  };
  // The groups follow from the mean speeds, but their noise from the ratios within the rounds.
  Members all(speeds.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Estimate> levels = estimates_against(all);
  for (const std::size_t i : all)
    levels[i].value = estimate_from_samples(std::span(speeds[i]).first(rounds)).value;
  return standings_in(group_by_speed(levels, tolerance), [&](const Members& group) {
    std::vector<Change> changes;
    for (const Estimate& ratio : estimates_against(group))
      changes.push_back(change_of(ratio, confidence));
    return changes;
  });
}

void judge_standing(Finding& finding, const Standing& standing, double tolerance,
                    const std::string& what, const std::string& clues) {
  const std::string peers = standing.standard_is_minority ? "its fastest peers" : "its peers";
  judge_speed(finding, standing.change, tolerance, peers + what, clues);
  const std::optional<Change>& few = standing.against_few;
  if (!few || few->verdict(tolerance) == Verdict::pass || finding.verdict != Verdict::pass) return;
  finding.add(
      Verdict::inconclusive,
      fmt::format("{:.0f}% below the best few of its peers{}; a --baseline would tell which "
                  "is normal",
                  -100 * few->value, what));
}

}  // namespace residua
