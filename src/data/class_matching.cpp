#include "data/class_matching.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/names.h"
#include "data/targets.h"

namespace residua {
namespace {

using Positions = std::vector<std::int32_t>;
using Names = std::vector<std::string>;

Names imagenet_column(bool synsets) {
  // The embedded file is the only entry. Each of its lines has a synset, a blank and a name.
  const std::vector<std::pair<std::string_view, std::string_view>> files{
#include "imagenet_classes.inc"
  };
  Names column;
  for (const std::string& line : lines_with_text(files.front().second))
    column.push_back(synsets ? line.substr(0, line.find(' ')) : line.substr(line.find(' ') + 1));
  return column;
}

bool is_synset(const std::string& name) {
  return name.size() == 9 && name[0] == 'n' &&
         name.find_first_not_of("0123456789", 1) == std::string::npos;
}

/// Orders as timm does: by lower-case text, and by the value of each run of digits.
bool naturally_before(const std::string& first, const std::string& second) {
  const auto key = [](const std::string& name) {
    std::vector<std::pair<std::size_t, std::string>> pieces;
    const std::string text = lowercase(name);
    for (std::size_t at = 0; at <= text.size();) {
      const std::size_t digits = std::min(text.find_first_of("0123456789", at), text.size());
      const std::size_t end = std::min(text.find_first_not_of("0123456789", digits), text.size());
      pieces.emplace_back(0, text.substr(at, digits - at));
      if (digits == end) break;
      const std::size_t lead = std::min(text.find_first_not_of('0', digits), end);
      pieces.emplace_back(end - lead, text.substr(lead, end - lead));
      at = end;
    }
    return pieces;
  };
  return key(first) < key(second);
}

class ClassMatcher {
 public:
  ClassMatcher(ImageSet& set, const Names& classes, const ClassOwner& owner)
      : set_(set),
        classes_(classes),
        owner_(owner),
        used_(classes_in_use(set)),
        match_{"", classes} {}

  ClassMatch match() {
    const bool matched = set_.numbering ? match_numbers() : match_names();
    if (!matched) {
      const std::set<std::string_view> known(classes_.begin(), classes_.end());
      const auto unknown = std::ranges::find_if(
          used_, [&](const std::string& name) { return !known.contains(name); });
      fail_data(in_file(set_.origin), "the class \"{}\" is not among the {} classes of {}.",
                unknown == used_.end() ? used_.front() : *unknown, classes_.size(), owner_.name,
                owner_.anonymous ? Remedy("The weights name no classes, so give a folder for each, "
                                          "even an empty one, or numbers as labels.")
                                 : Remedy("Rename or remove it."));
    }
    set_.classes = classes_;
    return std::move(match_);
  }

 private:
  /// Relabels the set if each class that it uses is among `names`.
  bool match_to(const Names& names, std::string method) {
    std::map<std::string_view, std::int32_t> position_of;
    for (std::int32_t i = 0; i < std::ssize(names); ++i) position_of.emplace(names[i], i);
    if (!std::ranges::all_of(used_,
                             [&](const std::string& name) { return position_of.contains(name); }))
      return false;
    Positions positions;
    for (const std::string& name : set_.classes)
      positions.push_back(position_of.contains(name) ? position_of.at(name) : no_label);
    relabel(set_, positions);
    match_.method = std::move(method);
    return true;
  }

  bool match_imagenet() {
    if (classes_.size() != imagenet_classes || std::ranges::any_of(classes_, is_synset))
      return false;
    const Names synsets = imagenet_column(/*synsets=*/true);
    if (!match_to(synsets, "as ImageNet's synsets"))
      return owner_.anonymous && match_to(imagenet_class_names(), "as ImageNet's names");
    if (owner_.anonymous && set_.classes.size() == synsets.size()) match_.names = synsets;
    return true;
  }

  bool match_in_order() {
    Names own = set_.classes;
    if (own.size() < classes_.size())
      own.insert(own.end(), set_.empty_folders.begin(), set_.empty_folders.end());
    const Index count = std::ssize(own);
    const bool are_positions =
        classes_ == numbered_classes(count) || classes_ == numbered_classes(count, 1);
    const bool are_synsets = own.size() == imagenet_classes &&
                             std::ranges::all_of(own, is_synset) && classes_.size() == own.size() &&
                             std::ranges::none_of(classes_, is_synset);
    if (!are_positions && !are_synsets) return false;
    std::ranges::sort(own);
    Names natural = own;
    std::ranges::stable_sort(natural, naturally_before);
    const bool is_natural =
        (owner_.given_order == ClassOrder::automatic ? owner_.usual_order : owner_.given_order) ==
        ClassOrder::natural;
    std::string method = "in the order of their names";
    if (natural != own) {
      method += is_natural
                    ? ", 2 before 10 as timm has it; --class-order sorted gives torchvision's"
                    : ", 10 before 2 as torchvision has it; --class-order natural gives timm's";
    }
    if (are_positions) match_.names = is_natural ? natural : own;
    return match_to(is_natural ? natural : own, method);
  }

  bool match_names() {
    if (owner_.anonymous && owner_.given_order != ClassOrder::automatic) return match_in_order();
    const bool are_numbers = std::ranges::all_of(
        used_, [](const std::string& name) { return parse_integer(name) >= 0; });
    if (!(are_numbers && owner_.first_label && owner_.takes_numbered_folders)) {
      std::string method = owner_.anonymous ? "by the folders' numbers" : "by name";
      if (owner_.anonymous && set_.classes.size() > 10 && set_.classes.size() == classes_.size())
        method += "; --class-order sorted gives torchvision's order, 10 before 2";
      if (match_to(classes_, method) || match_imagenet() || match_in_order()) return true;
    }
    if (!are_numbers || !owner_.takes_numbered_folders) return false;
    interpret_labels(set_, Names(set_.classes));
    if (!set_.numbering) return false;
    Splits alone{std::move(set_), std::nullopt};
    settle_first_label(alone, owner_.first_label);
    set_ = std::move(alone.train.value());
    used_ = classes_in_use(set_);
    return match_numbers();
  }

  /// Classes such as 11, 44 and 75000 are ids, and no label can be a position among them.
  [[nodiscard]] bool owner_has_ids() const {
    return std::ranges::all_of(
               classes_, [](const std::string& name) { return parse_integer(name).has_value(); }) &&
           std::ranges::any_of(classes_, [&](const std::string& name) {
             return parse_integer(name) > std::ssize(classes_);
           });
  }

  bool match_numbers() {
    using enum Numbering::Basis;
    Numbering& numbering = set_.numbering.value();
    if (numbering.basis != flag) {
      // The owner has a class "0", so the guess that this set's labels count from 1 was wrong.
      const bool has_zero = classes_.front() == "0" && set_.classes.front() == "1";
      if (!owner_.anonymous && match_to(classes_, "by name")) {
        if (has_zero) numbering.first = 0;
        return true;
      }
      if (match_imagenet()) return true;
      if (owner_has_ids()) return false;
    }
    const Index count = std::ssize(classes_);
    const Index largest = std::ranges::max(set_.labels) + numbering.first;
    if (numbering.first == 1 && largest < count && numbering.basis == guess_from_zero)
      count_from(set_, 0);
    if (numbering.first == 1 && largest < count && numbering.basis == guess) {
      fail_data(in_file(set_.origin),
                "no label is 0 and none is {}, so they could count from 0 or from 1 among the {} "
                "classes of {}.",
                count, count, owner_.name, Remedy("Add --first-label 0 or --first-label 1."));
    }
    const auto past =
        std::ranges::find_if(set_.labels, [&](Index label) { return label >= count; });
    if (past != set_.labels.end()) {
      fail_data(in_file(set_.name(past - set_.labels.begin())),
                "label {} is past the {} classes of {}.", *past + numbering.first, count,
                owner_.name,
                Remedy("Labels were taken to count from {}; check --first-label, and that the data "
                       "and the model belong together.",
                       numbering.first));
    }
    match_.method = fmt::format("as positions, counted from {}", numbering.first);
    match_.is_by_position = true;
    return true;
  }

  ImageSet& set_;
  const Names& classes_;
  const ClassOwner& owner_;
  Names used_;
  ClassMatch match_;
};

/// Returns where each of the set's targets is among `names`, or `no_label`. A heading may differ in
/// what a column's flag may: letter case, blanks, hyphens and underscores.
Positions target_positions(const ImageSet& set, const Names& names) {
  std::map<std::string, std::int32_t> exact;
  std::map<std::string, std::int32_t> folded;
  for (std::int32_t k = 0; k < std::ssize(names); ++k) exact.emplace(names[k], k);
  std::map<std::string, std::int32_t> unclaimed = exact;
  for (const std::string& name : set.classes) unclaimed.erase(name);
  for (const auto& [name, k] : unclaimed) folded.emplace(folded_name(name), k);
  Positions positions;
  for (const std::string& name : set.classes) {
    positions.push_back(exact.contains(name) ? exact.at(name) : no_label);
    if (positions.back() != no_label || set.target_naming != TargetNaming::columns) continue;
    if (const auto found = folded.extract(folded_name(name))) positions.back() = found.mapped();
  }
  return positions;
}

void refuse_unmatched_targets(const ImageSet& set, const Positions& positions, const Names& names,
                              const ClassOwner& owner) {
  if (set.target_naming == TargetNaming::positions) {
    fail_data(in_file(set.origin), "has {} targets an image, but {} has {}.", set.classes.size(),
              owner.name, names.size(), Remedy("Give the array a column for each."));
  }
  const bool are_tags = set.target_naming == TargetNaming::tags;
  for (std::int32_t k = 0; k < std::ssize(names) && !are_tags; ++k) {
    if (std::ranges::count(positions, k) > 0) continue;
    fail_data(in_file(set.origin), "has no column for the target \"{}\" of {}.", names[k],
              owner.name, Remedy("Give it a column of that name, and check --label-column."));
  }
  const std::vector<TargetStatistics> statistics = target_statistics(set);
  for (std::size_t k = 0; k < positions.size(); ++k) {
    // The tag may occur only in the rows of another split.
    if (positions[k] != no_label || (are_tags && statistics[k].positives == 0)) continue;
    fail_data(in_file(set.origin), "the {} \"{}\" is not among the {} targets of {}.",
              are_tags ? "tag" : "column", set.classes[k], names.size(), owner.name,
              are_tags ? Remedy("Rename or remove it.")
                       : Remedy("Name only these with --label-column: {}.", some_of(names, 12)));
  }
}

ClassMatch adopt_targets(ImageSet& set, const Names& names, const ClassOwner& owner) {
  const Index width = std::ssize(names);
  const bool owner_is_unnamed = names == numbered_classes(width);
  const Positions positions = target_positions(set, names);
  const bool goes_by_position = set.target_naming == TargetNaming::positions ||
                                (set.target_naming == TargetNaming::columns && owner_is_unnamed &&
                                 std::ranges::count(positions, no_label) > 0);
  if (goes_by_position && set.targets_per_image() == width) {
    ClassMatch match{set.classes == names ? "by name" : "in the order of the columns",
                     owner_is_unnamed ? set.classes : names};
    set.classes = names;
    return match;
  }
  refuse_unmatched_targets(set, positions, names, owner);
  check_target_count(set.size(), width);
  std::vector<double> values(set.size() * width);
  for (Index i = 0; i < set.size(); ++i) {
    const std::span<double> row = std::span(values).subspan(i * width, width);
    if (set.labels[i] == no_label) std::ranges::fill(row, missing_target);
    for (std::size_t k = 0; k < positions.size(); ++k) {
      if (positions[k] != no_label) row[positions[k]] = set.targets_of(i)[k];
    }
  }
  set.classes = names;
  set.targets = std::move(values);
  return {"by name", names};
}

}  // namespace

ClassMatch adopt_classes(ImageSet& set, const Names& classes, const ClassOwner& owner) {
  if (set.task != Task::classify) return adopt_targets(set, classes, owner);
  return ClassMatcher(set, classes, owner).match();
}

Names imagenet_class_names() { return imagenet_column(/*synsets=*/false); }

}  // namespace residua
