#include "data/split.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/sampler.h"
#include "data/stratification.h"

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

std::vector<bool> images_in_part(const std::vector<std::int32_t>& parts, Index part) {
  std::vector<bool> chosen;
  chosen.reserve(parts.size());
  for (const Index own : parts) chosen.push_back(own == part);
  return chosen;
}

/// Runs that are resumed or scored again must find the images that they held out, so what is chosen
/// of a set of classes can never change.
std::vector<bool> choose_share(const ImageSet& set, double share) {
  if (set.task != Task::classify)
    return images_in_part(stratified_parts(set, std::array{1 - share, share}), 1);
  return set.groups.empty() ? choose_by_class(set, share) : choose_by_group(set, share);
}

Splits split_off(const ImageSet& set, const std::vector<bool>& chosen) {
  std::vector<std::uint32_t> train;
  std::vector<std::uint32_t> validation;
  for (std::uint32_t i = 0; i < chosen.size(); ++i) (chosen[i] ? validation : train).push_back(i);
  return {subset_of(set, std::move(train)), subset_of(set, std::move(validation))};
}

void warn_of_classes_that_folds_lack(const ImageSet& set, const std::vector<std::int32_t>& parts,
                                     Index folds, const Notices& notices) {
  if (set.task == Task::regression) return;
  std::vector<std::set<Index>> folds_of(set.classes.size());
  std::vector<Index> images(set.classes.size());
  const auto note = [&](Index label, Index image) {
    folds_of[label].insert(parts[image]);
    ++images[label];
  };
  for (Index i = 0; i < set.size(); ++i) {
    if (set.task == Task::classify && set.labels[i] != no_label) note(set.labels[i], i);
    for (Index k = 0; k < set.targets_per_image(); ++k) {
      if (set.targets_of(i)[k] == 1) note(k, i);
    }
  }
  std::vector<std::size_t> lacking;
  for (std::size_t label = 0; label < images.size(); ++label) {
    if (images[label] > 0 && std::ssize(folds_of[label]) < folds) lacking.push_back(label);
  }
  if (lacking.empty()) return;
  const std::size_t rarest =
      std::ranges::min(lacking, {}, [&](std::size_t label) { return images[label]; });
  notices.warn(fmt::format(
      "{}: the {} \"{}\" has {} image{}{}, and is in only {} of the {} folds{}. The other folds "
      "cannot score it.",
      set.origin, set.task == Task::classify ? "class" : "label", set.classes[rarest],
      format_count(images[rarest]), images[rarest] == 1 ? "" : "s",
      set.groups.empty() ? "" : " in groups that stay whole", folds_of[rarest].size(), folds,
      lacking.size() > 1 ? fmt::format("; {} more are not in all", lacking.size() - 1) : ""));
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
  part.targets = std::vector<double>();
  part.targets.reserve(positions.size() * set.targets_per_image());
  for (const std::uint32_t position : positions) {
    part.labels.push_back(set.labels[position]);
    if (!set.groups.empty()) part.groups.push_back(set.groups[position]);
    const std::span<const double> targets = set.targets_of(position);
    part.targets.insert(part.targets.end(), targets.begin(), targets.end());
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
  Splits splits = split_off(set, choose_share(set, share));
  const char* images = set.task == Task::classify ? "images a class" : "images";
  const char* units = set.groups.empty() ? images : "groups";
  if (splits.validation.value().size() == 0) {
    fail_data(in_file(set.origin), "has too few {} for --val-split {} to hold out any.", units,
              share, Remedy("Raise it."));
  }
  if (splits.train.value().size() == 0) {
    fail_data(in_file(set.origin), "has too few {} for --val-split {} to leave any for training.",
              units, share, Remedy("Lower it."));
  }
  splits.remarks.push_back(fmt::format("validation is {:g}% of the training split{}", 100 * share,
                                       set.groups.empty() ? "" : ", in whole groups"));
  return splits;
}

Splits hold_out_fold(const ImageSet& set, Fold fold, const Notices& notices) {
  require(fold.number >= 1 && fold.number <= fold.count, "a fold is one of the folds");
  if (set.unlabelled) {
    fail_data(in_file(set.origin), "has images without labels, and the labels decide the folds.",
              Remedy("Give the data flags that training had, or leave out --folds."));
  }
  const Index units =
      set.groups.empty() ? set.size() : std::ssize(std::set(set.groups.begin(), set.groups.end()));
  if (units < fold.count) {
    fail_data(
        in_file(set.origin), "has {} {}{} for training, too few for --folds {}.", units,
        set.groups.empty() ? "image" : "group", units == 1 ? "" : "s", fold.count,
        set.groups.empty() ? Remedy("Lower it.") : Remedy("Lower it, or check --group-column."));
  }
  const std::vector<std::int32_t> parts =
      stratified_parts(set, std::vector(fold.count, 1 / static_cast<double>(fold.count)));
  warn_of_classes_that_folds_lack(set, parts, fold.count, notices);
  Splits splits = split_off(set, images_in_part(parts, fold.number - 1));
  splits.remarks.push_back(fmt::format("validation is fold {} of {} of the training split{}",
                                       fold.number, fold.count,
                                       set.groups.empty() ? "" : ", in whole groups"));
  return splits;
}

}  // namespace residua
