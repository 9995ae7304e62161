#include "data/split.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/sampler.h"

namespace residua {
namespace {

constexpr std::uint64_t fixed_seed = 0;

std::vector<bool> choose_by_class(const ImageSet& set, double share) {
  std::map<Index, Index> wanted;
  for (const Index label : set.labels) ++wanted[label];
  // One class's rounding error is carried over to the next. Every class keeps an image for
  // training.
  double owed = 0;
  for (auto& [label, count] : wanted) {
    owed += share * static_cast<double>(count);
    count = std::clamp<Index>(std::llround(owed), 0, count - 1);
    owed -= static_cast<double>(count);
  }
  std::vector<bool> chosen(set.size());
  for (const Index image : shuffled_order(set.size(), fixed_seed, 0)) {
    chosen[image] = wanted[set.labels[image]]-- > 0;
  }
  return chosen;
}

std::vector<bool> choose_by_group(const ImageSet& set, double share) {
  std::vector<Index> sizes(std::ranges::max(set.groups) + 1);
  for (const Index group : set.groups) ++sizes[group];
  const double wanted = share * static_cast<double>(set.size());
  std::vector<bool> taken(sizes.size());
  Index count = 0;
  for (const Index group : shuffled_order(std::ssize(sizes), fixed_seed, 0)) {
    const bool comes_closer = static_cast<double>(2 * count + sizes[group]) <= 2 * wanted;
    taken[group] = comes_closer && count + sizes[group] < set.size();
    if (taken[group]) count += sizes[group];
  }
  std::vector<bool> chosen;
  chosen.reserve(set.size());
  for (const Index group : set.groups) chosen.push_back(taken[group]);
  return chosen;
}

}  // namespace

std::optional<SplitKind> split_named(std::string_view word) {
  const std::string name = lowercase(word);
  if (name == "train" || name == "training") return SplitKind::train;
  if (name == "val" || name == "valid" || name == "validation") return SplitKind::validation;
  if (name == "test" || name == "testing") return SplitKind::test;
  return std::nullopt;
}

ImageSet subset_of(const ImageSet& set, std::vector<std::uint32_t> positions) {
  ImageSet part = set;
  part.labels = {};
  part.groups = {};
  for (const std::uint32_t position : positions) {
    part.labels.push_back(set.labels[position]);
    if (!set.groups.empty()) part.groups.push_back(set.groups[position]);
  }
  const auto kept = std::make_shared<const std::vector<std::uint32_t>>(std::move(positions));
  part.read = [kept, read = set.read](Index i) { return read((*kept)[i]); };
  part.name = [kept, name = set.name](Index i) { return name((*kept)[i]); };
  if (set.file) part.file = [kept, file = set.file](Index i) { return file((*kept)[i]); };
  return part;
}

ImageSet concatenated(std::vector<ImageSet> sets) {
  ImageSet whole{sets.front().origin};
  std::vector<Index> ends;
  for (const ImageSet& set : sets) {
    whole.labels.resize(whole.size() + set.size());
    whole.left_out.insert(whole.left_out.end(), set.left_out.begin(), set.left_out.end());
    ends.push_back(whole.size());
  }
  const auto kept = std::make_shared<const std::pair<std::vector<ImageSet>, std::vector<Index>>>(
      std::move(sets), std::move(ends));
  const auto through = [kept](auto member) {
    return [kept, member](Index i) {
      const auto& [parts, part_ends] = *kept;
      const Index part = std::ranges::upper_bound(part_ends, i) - part_ends.begin();
      return (parts[part].*member)(i - part_ends[part] + parts[part].size());
    };
  };
  whole.read = through(&ImageSet::read);
  whole.name = through(&ImageSet::name);
  whole.file = through(&ImageSet::file);
  return whole;
}

Splits hold_out(const ImageSet& set, double share) {
  const std::vector<bool> chosen =
      set.groups.empty() ? choose_by_class(set, share) : choose_by_group(set, share);
  std::vector<std::uint32_t> train;
  std::vector<std::uint32_t> validation;
  for (std::uint32_t i = 0; i < chosen.size(); ++i) (chosen[i] ? validation : train).push_back(i);
  if (validation.empty()) {
    fail_data(in_file(set.origin), "has too few {} for --val-split {} to hold out any.",
              set.groups.empty() ? "images a class" : "groups", share, Remedy("Raise it."));
  }
  return {subset_of(set, std::move(train)), subset_of(set, std::move(validation))};
}

}  // namespace residua
