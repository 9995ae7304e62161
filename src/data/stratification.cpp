// This is iterative stratification (Sechidis, Tsoumakas and Vlahavas 2011), extended to groups.
// Each image is in some strata: its class, each of its labels, or a quantile of each target. A unit
// is a group, or else an image. Units are placed largest first and then by their rarest stratum,
// since those are the hardest to make up for. Each goes where it adds least to the chi-squared
// distance between the parts' counts and their shares, and is later moved if that lessens it.
#include "data/stratification.h"

#include <algorithm>
#include <cmath>

#include "data/sampler.h"
#include "data/targets.h"

namespace residua {
namespace {

/// The images of each stratum.
using Strata = std::vector<std::vector<std::int32_t>>;

Strata class_strata(const ImageSet& set) {
  Strata strata(std::ranges::max(set.labels) + 2);
  for (std::int32_t i = 0; i < set.size(); ++i) strata[set.labels[i] - no_label].push_back(i);
  return strata;
}

/// eval may name the columns in another order than train did, and must still get the same parts.
std::vector<Index> targets_by_name(const ImageSet& set) {
  std::vector<Index> order(set.targets_per_image());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) -> const std::string& { return set.classes[k]; });
  return order;
}

Strata label_strata(const ImageSet& set) {
  const std::vector<TargetStatistics> statistics = target_statistics(set);
  const std::vector<Index> order = targets_by_name(set);
  // Each label has its positives and its negatives, and the last stratum has no positive at all.
  Strata strata(2 * order.size() + 1);
  for (std::int32_t i = 0; i < set.size(); ++i) {
    const std::span<const double> values = set.targets_of(i);
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      const Index k = order[rank];
      // Negatives that are most of the set are balanced once the positives and the sizes are.
      const bool few_negatives = 2 * (statistics[k].known - statistics[k].positives) < set.size();
      if (values[k] == 1) strata[2 * rank].push_back(i);
      if (values[k] == 0 && few_negatives) strata[2 * rank + 1].push_back(i);
    }
    if (std::ranges::count(values, 1.0) == 0) strata.back().push_back(i);
  }
  return strata;
}

Strata quantile_strata(const ImageSet& set, double least_share) {
  constexpr Index most_quantiles = 20;
  Strata strata;
  for (const Index k : targets_by_name(set)) {
    std::vector<std::pair<double, std::int32_t>> sorted;
    for (std::int32_t i = 0; i < set.size(); ++i) {
      if (const double value = set.targets_of(i)[k]; !std::isnan(value))
        sorted.emplace_back(value, i);
    }
    std::ranges::sort(sorted);
    // Even the smallest part can have an image of each quantile.
    const Index count = std::ssize(sorted);
    const Index quantiles = std::clamp<Index>(
        static_cast<Index>(least_share * static_cast<double>(count)), 1, most_quantiles);
    Index last = -1;
    for (Index rank = 0; rank < count; ++rank) {
      // Equal values, such as grades, stay in one stratum.
      const bool is_tied = rank > 0 && sorted[rank].first == sorted[rank - 1].first;
      if (!is_tied && rank * quantiles / count > last) {
        last = rank * quantiles / count;
        strata.emplace_back();
      }
      strata.back().push_back(sorted[rank].second);
    }
  }
  return strata;
}

Strata strata_of(const ImageSet& set, double least_share) {
  if (set.task == Task::regression) return quantile_strata(set, least_share);
  return set.task == Task::multilabel ? label_strata(set) : class_strata(set);
}

class Stratifier {
 public:
  Stratifier(const ImageSet& set, std::span<const double> shares)
      : set_(set),
        shares_(shares),
        units_(set.groups.empty() ? set.size() : std::ranges::max(set.groups) + 1),
        sizes_(shares.size()) {
    for (Index i = 0; i < set.size(); ++i) ++units_[unit_of(i)].size;
    for (const auto& images : strata_of(set, std::ranges::min(shares))) {
      if (!images.empty()) add_stratum(images);
    }
    counts_.resize(totals_.size() * shares.size());
  }

  std::vector<std::int32_t> divide() {
    std::vector<Index> order = shuffled_order(std::ssize(units_), /*seed=*/0, /*epoch=*/0);
    std::erase_if(order, [&](Index unit) { return units_[unit].size == 0; });
    std::ranges::stable_sort(
        order, {}, [&](Index unit) { return std::pair(-units_[unit].size, units_[unit].rarest); });
    settle(order);
    // The parts' sizes have counted as one stratum. Single images can now meet them at little cost,
    // so they count as much as all strata together. Groups cannot, and there the strata matter
    // more.
    if (set_.groups.empty()) {
      size_weight_ = std::max<Index>(std::ssize(totals_), 1);
      settle(order);
    }
    std::vector<std::int32_t> parts(set_.size());
    for (Index i = 0; i < set_.size(); ++i) parts[i] = units_[unit_of(i)].part;
    return parts;
  }

 private:
  static constexpr std::int32_t unplaced = -1;

  struct Membership {
    std::int32_t stratum;
    std::int32_t images;
  };
  struct Unit {
    Index size = 0;
    std::vector<Membership> memberships = {};
    /// This is the size and the number of the unit's smallest stratum.
    std::pair<Index, std::int32_t> rarest = {max_set_size, 0};
    std::int32_t part = unplaced;
  };

  [[nodiscard]] Index unit_of(Index image) const {
    return set_.groups.empty() ? image : set_.groups[image];
  }

  void add_stratum(const std::vector<std::int32_t>& images) {
    const auto stratum = static_cast<std::int32_t>(totals_.size());
    totals_.push_back(std::ssize(images));
    for (const Index image : images) {
      Unit& unit = units_[unit_of(image)];
      if (unit.memberships.empty() || unit.memberships.back().stratum != stratum)
        unit.memberships.push_back({stratum, 0});
      ++unit.memberships.back().images;
      unit.rarest = std::min(unit.rarest, {totals_.back(), stratum});
    }
  }

  [[nodiscard]] Index cell_for(Index stratum, Index part) const {
    return stratum * std::ssize(shares_) + part;
  }

  void count(const Unit& unit, Index sign) {
    sizes_[unit.part] += sign * unit.size;
    for (const auto [stratum, images] : unit.memberships)
      counts_[cell_for(stratum, unit.part)] += sign * images;
  }

  /// Returns how much the distance grows if the unit joins a part, less a term that is the same for
  /// all parts. No product is added in floating point, where a fused multiply-add would break ties
  /// differently on some machines.
  [[nodiscard]] double cost_of(const Unit& unit, Index part) const {
    const auto growth = [](Index added, Index held, double total) {
      return static_cast<double>(added * (2 * held + added)) / total;
    };
    double cost = growth(unit.size, sizes_[part],
                         static_cast<double>(set_.size()) / static_cast<double>(size_weight_));
    for (const auto [stratum, images] : unit.memberships)
      cost +=
          growth(images, counts_[cell_for(stratum, part)], static_cast<double>(totals_[stratum]));
    return cost / shares_[part];
  }

  /// Puts the unit into its best part, and tells whether that is a change.
  bool place(Unit& unit) {
    const std::int32_t before = unit.part;
    if (before != unplaced) count(unit, -1);
    unit.part = std::max(before, 0);
    double least = cost_of(unit, unit.part);
    for (std::int32_t part = 0; part < std::ssize(shares_); ++part) {
      if (const double cost = cost_of(unit, part); cost < least) {
        least = cost;
        unit.part = part;
      }
    }
    count(unit, 1);
    return unit.part != before;
  }

  void settle(const std::vector<Index>& order) {
    constexpr int most_passes = 8;
    bool moved = true;
    for (int pass = 0; pass < most_passes && moved; ++pass) {
      moved = false;
      for (const Index unit : order) moved = place(units_[unit]) || moved;
    }
  }

  const ImageSet& set_;
  std::span<const double> shares_;
  std::vector<Unit> units_;
  /// These count the images of each stratum, of each part, and of each stratum in each part.
  std::vector<Index> totals_;
  std::vector<Index> sizes_;
  std::vector<Index> counts_;
  Index size_weight_ = 1;
};

}  // namespace

std::vector<std::int32_t> stratified_parts(const ImageSet& set, std::span<const double> shares) {
  return Stratifier(set, shares).divide();
}

}  // namespace residua
