#include "data/classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/synthetic.h"

namespace residua {
namespace {

using Labels = std::vector<std::int32_t>;

std::vector<bool> labels_in_use(const ImageSet& set, std::size_t count) {
  std::vector<bool> used(count);
  for (const Index label : set.labels) {
    if (label != no_label) used[label] = true;
  }
  return used;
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

void relabel(ImageSet& set, const Labels& positions) {
  for (std::int32_t& label : set.labels) {
    if (label != no_label) label = positions[label];
  }
}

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

std::vector<std::string> classes_in_use(const ImageSet& set) {
  const std::vector<bool> used = labels_in_use(set, set.classes.size());
  std::vector<std::string> classes;
  for (std::size_t label = 0; label < used.size(); ++label) {
    if (used[label]) classes.push_back(set.classes[label]);
  }
  return classes;
}

void name_classes(ImageSet& set, const std::vector<std::string>& texts) {
  std::vector<std::string> names;
  names.reserve(texts.size());
  for (const std::string& text : texts) names.push_back(class_name_of(text));
  set.classes = names;
  const std::vector<std::string> used = classes_in_use(set);
  const std::set<std::string> distinct(used.begin(), used.end());
  if (std::ssize(distinct) > max_classes) {
    fail_data(in_file(set.origin), "has more than the limit of {} classes.",
              format_count(max_classes), Remedy("Check its labels."));
  }
  set.classes.assign(distinct.begin(), distinct.end());
  Labels positions;
  for (const std::string& name : names)
    positions.push_back(static_cast<std::int32_t>(std::ranges::lower_bound(set.classes, name) -
                                                  set.classes.begin()));
  relabel(set, positions);
}

void interpret_labels(ImageSet& set, const std::vector<std::string>& texts,
                      Numbering::Basis basis) {
  const std::vector<bool> used = labels_in_use(set, texts.size());
  Labels numbers;
  for (std::size_t i = 0; i < texts.size(); ++i)
    numbers.push_back(used[i] ? label_number(texts[i]).value_or(no_label) : 0);
  if (std::ranges::count(numbers, no_label) > 0) {
    name_classes(set, texts);
    return;
  }
  relabel(set, numbers);
  number_classes(set, basis);
}

void mark_unlabelled(ImageSet& set) {
  std::ranges::fill(set.labels, 0);
  set.format = "unlabelled images";
  set.unlabelled = true;
  set.task = Task::classify;
  set.targets = {};
  set.remarks.clear();
  number_classes(set, Numbering::Basis::format);
}

void settle_first_label(Splits& splits, std::optional<Index> given) {
  std::vector<ImageSet*> numbered = splits.sets();
  std::erase_if(numbered, [](const ImageSet* set) {
    return !set->numbering || is_synthetic(*set) || set->unlabelled;
  });
  const auto has_zero = [](const ImageSet* set) {
    return set->numbering->first == 0 && std::ranges::count(set->labels, 0) > 0;
  };
  // Only some commands open the test split, so it must not sway the guess.
  const bool zero_seen = std::ranges::any_of(numbered, [&](const ImageSet* set) {
    return (!splits.test || set != &*splits.test) && has_zero(set);
  });
  for (ImageSet* set : numbered) {
    if (given) {
      set->numbering->basis = Numbering::Basis::flag;
      count_from(*set, *given);
    } else if (set->numbering->is_guessed()) {
      count_from(*set, zero_seen || has_zero(set) ? 0 : 1);
    }
  }
}

void name_classes_by_sparse_ids(Splits& splits) {
  constexpr Index fewest_numbers = 100;
  constexpr Index most_numbers_an_id = 10;
  if (!splits.train || !splits.train->numbering || !splits.train->numbering->is_guessed()) return;
  ImageSet& train = *splits.train;
  const std::vector<std::string> in_training = classes_in_use(train);
  if (std::ssize(train.classes) <=
      std::max(fewest_numbers, most_numbers_an_id * std::ssize(in_training)))
    return;
  std::set<std::string> ids(in_training.begin(), in_training.end());
  if (splits.validation && splits.validation->numbering) {
    for (const std::string& name : classes_in_use(*splits.validation)) ids.insert(name);
  }
  Labels positions;
  std::vector<std::string> classes;
  for (const std::string& name : train.classes) {
    positions.push_back(static_cast<std::int32_t>(classes.size()));
    if (ids.contains(name)) classes.push_back(name);
  }
  relabel(train, positions);
  train.classes = std::move(classes);
  train.numbering.reset();
  splits.remarks.emplace_back(
      "its labels leave most numbers unused, so each is the name of a class; --first-label makes "
      "them positions");
}

}  // namespace residua
