#include "data/classes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/synthetic.h"

namespace residua {
namespace {

using Labels = std::vector<std::int32_t>;

void relabel(ImageSet& set, const Labels& positions) {
  for (std::int32_t& label : set.labels) {
    if (label != no_label) label = positions[label];
  }
}

/// Returns, for each of the set's classes, its position in `classes` or `no_label`.
Labels positions_by_name(const ImageSet& set, const std::vector<std::string>& classes) {
  std::map<std::string_view, std::int32_t> position_of;
  for (std::int32_t i = 0; i < std::ssize(classes); ++i) position_of.emplace(classes[i], i);
  Labels positions;
  for (const std::string& name : set.classes) {
    const auto found = position_of.find(name);
    positions.push_back(found == position_of.end() ? no_label : found->second);
  }
  return positions;
}

/// Shifts a numbered set's labels and classes so that the number `first` in its files is class 0.
void count_from(ImageSet& set, Index first) {
  Numbering& numbering = set.numbering.value();
  const Index shift = first - numbering.first;
  for (Index i = 0; i < set.size(); ++i) {
    if (set.labels[i] == no_label) continue;
    if (set.labels[i] < shift) {
      fail_data(in_file(set.name(i)), "has the label {}, which is below --first-label {}.",
                set.labels[i] + numbering.first, first, Remedy("Leave that flag out."));
    }
    set.labels[i] = static_cast<std::int32_t>(set.labels[i] - shift);
  }
  for (; numbering.first < first; ++numbering.first) set.classes.erase(set.classes.begin());
  while (numbering.first > first) {
    set.classes.insert(set.classes.begin(), std::to_string(--numbering.first));
  }
}

void adopt_as_positions(ImageSet& set, Index count, const ClassOwner& owner) {
  const auto past = std::ranges::find_if(set.labels, [&](Index label) { return label >= count; });
  if (past == set.labels.end()) return;
  const Index first = set.numbering.value().first;
  fail_data(in_file(set.name(past - set.labels.begin())), "label {} is past the {} classes of {}.",
            *past + first, count, owner.name,
            Remedy("Labels were taken to count from {}; check --first-label, and that the data and "
                   "the model belong together.",
                   first));
}

/// Tells whether `classes` can only be the set's `own` classes, in order, under other names. That
/// is so if they are plain numbers, or if the set is ImageNet with synsets such as n01440764 for
/// names.
bool are_in_order(const std::vector<std::string>& own, const std::vector<std::string>& classes) {
  const auto is_synset = [](const std::string& name) {
    return name.size() == 9 && name[0] == 'n' &&
           name.find_first_not_of("0123456789", 1) == std::string::npos;
  };
  const bool imagenet = own.size() == 1000 && classes.size() == 1000 &&
                        std::ranges::all_of(own, is_synset) &&
                        std::ranges::none_of(classes, is_synset);
  return imagenet || classes == numbered_classes(std::ssize(own)) ||
         classes == numbered_classes(std::ssize(own), 1);
}

/// Parses a whole number, which spreadsheets and data frames may write as 3.0.
std::optional<std::int32_t> label_number(const std::string& text) {
  const auto value = parse_real(text);
  const bool plain = text.find_first_not_of("0123456789.eE+") == std::string::npos;
  if (!plain || !value || *value != std::floor(*value) || *value > max_classes) return std::nullopt;
  return static_cast<std::int32_t>(*value);
}

}  // namespace

std::string class_name_of(std::string_view text) {
  if (valid_utf8_length(text) == text.size()) return std::string(text);
  std::string name;
  for (const std::uint8_t code : as_byte_view(text)) {
    name += code < 0x80 ? std::string(1, static_cast<char>(code)) : fmt::format("%{:02X}", code);
  }
  return name;
}

std::vector<std::string> numbered_classes(Index count, Index first) {
  std::vector<std::string> names;
  names.reserve(count);
  for (Index i = 0; i < count; ++i) names.push_back(std::to_string(first + i));
  return names;
}

void number_classes(ImageSet& set, Numbering::Basis basis, std::vector<std::string> names) {
  const Index largest = set.labels.empty() ? no_label : std::ranges::max(set.labels);
  names.resize(std::max(std::ssize(names), largest + 1));
  for (Index label = 0; label < std::ssize(names); ++label) {
    names[label] = names[label].empty() ? std::to_string(label) : class_name_of(names[label]);
  }
  // The names must be distinct, except that an unused label 0 may share its name with a class.
  const bool skip_first = !names.empty() && std::ranges::count(set.labels, 0) == 0;
  const std::set<std::string_view> distinct(names.begin() + (skip_first ? 1 : 0), names.end());
  const bool usable = std::ssize(distinct) + (skip_first ? 1 : 0) == std::ssize(names);
  set.classes = usable ? names : numbered_classes(std::ssize(names));
  set.numbering = {0, basis};
}

void interpret_labels(ImageSet& set, const std::vector<std::string>& texts) {
  Labels positions;
  for (const std::string& text : texts) positions.push_back(label_number(text).value_or(no_label));
  if (std::ranges::count(positions, no_label) == 0) {
    relabel(set, positions);
    number_classes(set, Numbering::Basis::guess);
    return;
  }
  set.classes.clear();
  for (const std::string& text : texts) set.classes.push_back(class_name_of(text));
  const std::set<std::string> distinct(set.classes.begin(), set.classes.end());
  if (std::ssize(distinct) > max_classes) {
    fail_data(in_file(set.origin), "has more than the limit of {} classes.",
              format_count(max_classes), Remedy("Check its labels."));
  }
  adopt_classes(set, {distinct.begin(), distinct.end()}, {});
}

void settle_first_label(Splits& splits, std::optional<Index> given) {
  std::vector<ImageSet*> numbered;
  bool zero_seen = false;
  for (auto* split : {&splits.train, &splits.validation}) {
    if (!*split || !(*split)->numbering || is_synthetic(**split)) continue;
    ImageSet& set = **split;
    numbered.push_back(&set);
    zero_seen = zero_seen || (set.numbering->first == 0 && std::ranges::count(set.labels, 0) > 0);
  }
  for (ImageSet* set : numbered) {
    if (given) {
      set->numbering->basis = Numbering::Basis::flag;
      count_from(*set, *given);
    } else if (set->numbering->basis == Numbering::Basis::guess) {
      count_from(*set, zero_seen ? 0 : 1);
    }
  }
}

void adopt_classes(ImageSet& set, const std::vector<std::string>& classes,
                   const ClassOwner& owner) {
  const Labels positions = positions_by_name(set, classes);
  const auto unknown = std::ranges::find_if(
      set.labels, [&](Index label) { return label != no_label && positions[label] == no_label; });
  const bool all_known = unknown == set.labels.end();
  if (set.numbering) {
    const bool by_name =
        all_known && !owner.anonymous && set.numbering->basis != Numbering::Basis::flag;
    if (by_name) {
      // The owner has a class "0", so the guess that this set's labels count from 1 was wrong.
      if (classes.front() == "0" && positions.front() == 1) set.numbering->first = 0;
      relabel(set, positions);
    } else {
      adopt_as_positions(set, std::ssize(classes), owner);
    }
  } else if (all_known) {
    relabel(set, positions);
  } else if (!are_in_order(set.classes, classes)) {
    fail_data(in_file(set.origin), "the class \"{}\" is not among the {} classes of {}.",
              set.classes[*unknown], classes.size(), owner.name, Remedy("Rename or remove it."));
  }
  set.classes = classes;
}

}  // namespace residua
