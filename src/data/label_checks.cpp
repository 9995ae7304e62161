#include "data/label_checks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "base/parallel.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/layout/names.h"
#include "data/targets.h"

namespace residua {
namespace {

/// Folds letter case, Latin accents, a last full stop, and the blanks and dashes that look the same
/// or do not show.
std::string appearance_of(std::string_view name) {
  // These are the letters from U+00C0 to U+00FF without their accents.
  constexpr std::string_view unaccented =
      "aaaaaaaceeeeiiiidnooooo*ouuuuytsaaaaaaaceeeeiiiidnooooo/ouuuuyty";
  std::string text;
  const auto add_blank = [&] {
    if (!text.ends_with(' ')) text += ' ';
  };
  while (!name.empty()) {
    const ByteView bytes = as_byte_view(name);
    std::size_t length = 1;
    if (name.starts_with("\xc2\xa0") || name.starts_with("\xe2\x80\xaf") ||
        name.starts_with("\xe2\x80\x93")) {
      length = bytes[0] == 0xc2 ? 2 : 3;
      add_blank();
    } else if (name.starts_with("\xe2\x80\x8b") || name.starts_with("\xef\xbb\xbf")) {
      length = 3;
    } else if (name.size() >= 3 && (name.starts_with("\xef\xbc") || name.starts_with("\xef\xbd"))) {
      length = 3;  // East Asian keyboards type these full-width forms of ASCII.
      text += static_cast<char>(' ' + (bytes[1] & 1U) * 64 + (bytes[2] & 0x3fU));
    } else if (name.size() >= 2 && (bytes[0] == 0xc3 || bytes[0] == 0xcc)) {
      length = 2;  // The second lead byte is that of combining accents.
      if (bytes[0] == 0xc3) text += unaccented[bytes[1] & 0x3fU];
    } else if (name[0] == ' ' || name[0] == '_' ||
               (name[0] == '-' && name.size() > 1 && !text.empty())) {
      add_blank();
    } else {
      text += name[0];
    }
    name.remove_prefix(length);
  }
  if (text.ends_with('.')) text.pop_back();
  return lowercase(trim(text));
}

std::optional<std::string> look_alikes(const std::vector<std::string>& classes,
                                       std::string_view plural) {
  std::map<std::string, std::string> spelling;
  for (const std::string& name : classes) {
    const std::string appearance = appearance_of(name);
    // Sets of handwriting have the classes a and A.
    if (appearance.size() < 2) continue;
    const auto [earlier, added] = spelling.emplace(appearance, name);
    if (!added) {
      return fmt::format(R"("{}" and "{}" are taken as two {}, though they look alike.)",
                         earlier->second, name, plural);
    }
  }
  return std::nullopt;
}

std::optional<std::string> odd_numbers(const std::vector<std::string>& classes) {
  const auto is_word = [](const std::string& name) { return !parse_real(name); };
  const auto is_fraction = [](const std::string& name) {
    return std::fmod(parse_real(name).value_or(0), 1) != 0;
  };
  const Index words = std::ranges::count_if(classes, is_word);
  if (2 * words > std::ssize(classes)) return std::nullopt;
  if (const auto fraction = std::ranges::find_if(classes, is_fraction); fraction != classes.end()) {
    return fmt::format(
        "labels such as {} look like measurements, but each of the {} values is taken as a class. "
        "To predict numbers, add --task regression.",
        *fraction, format_count(std::ssize(classes)));
  }
  if (words == 0) return std::nullopt;
  return fmt::format("the label \"{}\" is not a number as others are, so all are taken as names.",
                     *std::ranges::find_if(classes, is_word));
}

std::optional<std::string> combinations(const std::vector<std::string>& classes) {
  const std::set<std::string_view> whole(classes.begin(), classes.end());
  for (const char separator : {'|', ';', ',', '+', ' '}) {
    std::set<std::string_view> labels;
    std::vector<std::string> combined;
    for (const std::string& name : classes) {
      std::vector<std::string_view> parts = split(name, separator);
      std::ranges::transform(parts, parts.begin(), trim);
      labels.insert(parts.begin(), parts.end());
      // "sea lion" beside "lion" is no combination, unless "sea" is a class too.
      const bool all_occur_alone =
          std::ranges::all_of(parts, [&](std::string_view part) { return whole.contains(part); });
      if (parts.size() > 1 && (separator == '|' || all_occur_alone)) combined.push_back(name);
    }
    if (combined.empty() || (separator == ' ' && 10 * combined.size() < classes.size())) continue;
    return fmt::format(
        "its {} classes, such as \"{}\", combine {} labels. Each combination is taken as a class "
        "of its own. To learn each label apart, add --task multilabel.",
        format_count(std::ssize(classes)), combined.front(), format_count(std::ssize(labels)));
  }
  return std::nullopt;
}

/// Whole numbers in a table may be ages or scores, which begin anywhere and have few images each.
std::optional<std::string> counts_or_scores(const ImageSet& set,
                                            const std::vector<std::string>& classes) {
  const Index count = std::ssize(classes);
  if (!set.from_table || count < 20 ||
      (set.size() >= 5 * count && parse_integer(classes.front()) <= 2))
    return std::nullopt;
  return fmt::format(
      "labels from {} to {} may be measurements, but each of the {} values is taken as a class. "
      "To predict numbers, add --task regression.",
      classes.front(), classes.back(), format_count(count));
}

/// Says which targets have one value throughout, or none, if any do.
std::optional<std::string> constant_targets(const ImageSet& set,
                                            const std::vector<TargetStatistics>& statistics) {
  const auto first = std::ranges::find_if_not(statistics, &TargetStatistics::varies);
  if (first == statistics.end()) return std::nullopt;
  const bool are_labels = set.task == Task::multilabel;
  std::string fault = fmt::format("is {:g} for every training image", first->minimum);
  if (are_labels) fault = first->positives == 0 ? "has no positive" : "has no negative";
  if (are_labels) fault += " among the training images";
  if (first->known == 0) fault = "is missing for every training image";
  std::vector<std::string> others;
  for (auto other = first + 1; other != statistics.end(); ++other) {
    if (!other->varies()) others.push_back(set.classes[other - statistics.begin()]);
  }
  return fmt::format(R"(the {} "{}" {}, so it cannot be learnt{}.)",
                     are_labels ? "label" : "target", set.classes[first - statistics.begin()],
                     fault, others.empty() ? "" : "; nor can " + some_of(others));
}

std::optional<std::string> missing_value_codes(const ImageSet& set,
                                               const std::vector<TargetStatistics>& statistics) {
  for (std::size_t k = 0; k < statistics.size(); ++k) {
    for (const double code : {-999.0, -9999.0, -99999.0}) {
      if (statistics[k].minimum != code) continue;
      return fmt::format(
          R"(the target "{}" has the value {}, which is learnt like any other. If it stands for a )"
          "missing value, write NaN.",
          set.classes[k], code);
    }
  }
  return std::nullopt;
}

ImageKeys name_keys(const ImageSet& set) {
  ImageKeys keys(set.size());
  parallel_for(set.size(), [&](Range images) {
    for (Index i = images.begin; i < images.end; ++i)
      keys[i] = std::hash<std::string>()(set.name(i));
  });
  return keys;
}

ImageKeys content_keys(const ImageSet& set) {
  ImageKeys keys(set.size());
  parallel_parts(set.size(), [&](Index i) {
    std::ignore = data_error_from([&] { keys[i] = key_of(set.read(i)); });
  });
  return keys;
}

struct Conflicts {
  Index count = 0;
  /// These two images are the first that have one key and different labels.
  std::pair<Index, Index> example = {};
};

Conflicts conflicts_in(const ImageSet& set, const ImageKeys& keys) {
  std::vector<std::pair<std::uint64_t, std::int32_t>> sorted;
  sorted.reserve(keys.size());
  for (std::int32_t i = 0; i < set.size(); ++i) {
    if (keys[i] != 0 && set.labels[i] != no_label) sorted.emplace_back(keys[i], i);
  }
  std::ranges::sort(sorted);
  Conflicts found;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    const auto [first, second] = std::pair(sorted[i - 1].second, sorted[i].second);
    if (sorted[i - 1].first != sorted[i].first || are_labelled_alike(set, first, set, second))
      continue;
    if (found.count++ == 0 || first < found.example.first) found.example = {first, second};
  }
  return found;
}

}  // namespace

void warn_of_odd_classes(const ImageSet& set, const Notices& notices) {
  if (set.unlabelled) return;
  const auto warn = [&](const std::optional<std::string>& text) {
    if (text) notices.warn(fmt::format("{}: {}", set.origin, *text));
  };
  if (set.task != Task::classify) {
    const std::vector<TargetStatistics> statistics = target_statistics(set);
    warn(constant_targets(set, statistics));
    warn(missing_value_codes(set, statistics));
    if (set.target_naming == TargetNaming::tags) warn(look_alikes(set.classes, "labels"));
    return;
  }
  const std::vector<std::string> classes = classes_in_use(set);
  if (classes.size() == 1)
    warn(fmt::format("has only the class \"{}\", so nothing can be learnt from it.",
                     classes.front()));
  if (set.size() >= 6 && 5 * std::ssize(classes) > 4 * set.size()) {
    warn(fmt::format("has {} classes for {} images, so its labels may be ids or names.",
                     format_count(std::ssize(classes)), format_count(set.size())));
  }
  if (set.numbering) {
    warn(counts_or_scores(set, classes));
    return;
  }
  warn(look_alikes(classes, "classes"));
  for (const auto check : {odd_numbers, combinations}) warn(check(classes));
}

void warn_of_splits_in_names(const ImageSet& set, const Notices& notices) {
  const Index samples = std::min<Index>(set.size(), 64);
  std::set<std::optional<SplitKind>> kinds;
  for (Index i = 0; i < samples; ++i) {
    const std::string path = set.name(samples == 1 ? 0 : i * (set.size() - 1) / (samples - 1));
    kinds.insert(split_in_name(path.substr(path.rfind('/') + 1)));
  }
  if (kinds.size() < 2 || kinds.contains(std::nullopt)) return;
  notices.warn(
      fmt::format("{}: its files are named after several splits, but all are used for training. "
                  "Put them in folders, or add a split column.",
                  set.origin));
}

void refuse_unlearnable_labels(const ImageSet& set) {
  if (set.task != Task::classify) {
    const std::vector<TargetStatistics> statistics = target_statistics(set);
    const std::optional<std::string> constant = constant_targets(set, statistics);
    if (constant && (set.task == Task::regression ||
                     std::ranges::none_of(statistics, &TargetStatistics::varies)))
      fail_data(
          in_file(set.origin), "{}", *constant,
          Remedy("Give images that differ in it, or name other targets with --label-column."));
    return;
  }
  const std::vector<std::string> classes = classes_in_use(set);
  if (classes.size() != 1) return;
  fail_data(in_file(set.origin),
            "all its images have the class \"{}\", so nothing can be learnt from them.",
            classes.front(),
            Remedy("Give images of two classes or more. Add --labels-from names if their names "
                   "begin with their labels."));
}

std::uint64_t key_of(const StoredImage& image) {
  const auto* pixels = std::get_if<Image>(&image);
  return std::hash<std::string_view>()(
      as_text(pixels != nullptr ? pixels->pixels : std::get<Bytes>(image)));
}

void check_one_label_each(const ImageSet& set, const Notices& notices) {
  if (!set.from_table || set.unlabelled) return;
  const auto [count, example] = conflicts_in(set, name_keys(set));
  if (count == 0) return;
  const std::string cause = fmt::format(
      R"({} {} a file a second label, as {} has both "{}" and "{}")", format_count(count),
      count == 1 ? "row gives" : "rows give", set.name(example.first),
      describe_label(set, example.first), describe_label(set, example.second));
  if (count > 1 && 10 * count > set.size())
    fail_data(in_file(set.origin), "{}.", cause,
              Remedy("Keep one row for each image{}, or check --label-column.",
                     set.task == Task::multilabel ? ", with all its labels" : ""));
  notices.warn(fmt::format("{}: {}.", set.origin, cause));
}

void warn_of_conflicting_copies(const ImageSet& set, const ImageKeys& contents,
                                const Notices& notices) {
  const auto [count, example] = conflicts_in(set, contents);
  if (count == 0 || set.name(example.first) == set.name(example.second)) return;
  notices.warn(fmt::format("{}: {} {} of an image with another label, as {} is of {}.", set.origin,
                           format_count(count),
                           count == 1 ? "image is a copy" : "images are copies",
                           set.name(example.second), set.name(example.first)));
}

void warn_of_shared_images(const ImageKeys& training, const ImageSet& held_out,
                           const ImageKeys& own, std::string_view split_word,
                           const Notices& notices) {
  std::unordered_set<std::uint64_t> unseen(own.begin(), own.end());
  for (const std::uint64_t key : training) unseen.erase(key);
  const auto is_shared = [&](std::uint64_t key) { return key != 0 && !unseen.contains(key); };
  const Index count = std::ranges::count_if(own, is_shared);
  if (count == 0) return;
  notices.warn(fmt::format(
      "{}: {} of {} {} images are in training too, such as {}, which flatters the accuracy.",
      held_out.origin, format_count(count), format_count(held_out.size()), split_word,
      held_out.name(std::ranges::find_if(own, is_shared) - own.begin())));
}

void warn_of_leaks(const ImageSet& training, const ImageSet& validation, bool with_images,
                   const Notices& notices) {
  std::set<std::string_view> trained;
  for (const Index group : training.groups) trained.insert((*training.group_names)[group]);
  for (const Index group : validation.groups) {
    if (!trained.contains((*validation.group_names)[group])) continue;
    notices.warn(
        fmt::format("{}: the group \"{}\" is in both splits, which flatters the accuracy. Use "
                    "--val-split in place of those splits.",
                    training.origin, (*validation.group_names)[group]));
    break;
  }
  constexpr Index most_images_read = 2000;
  const bool is_small = training.size() + validation.size() <= most_images_read;
  const bool may_share_names =
      training.from_table || validation.from_table || training.origin == validation.origin;
  if (!with_images || !(is_small || may_share_names)) return;
  const auto keys = is_small ? content_keys : name_keys;
  warn_of_shared_images(keys(training), validation, keys(validation), "validation", notices);
}

}  // namespace residua
