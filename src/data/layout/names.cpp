#include "data/layout/names.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace residua {
namespace {

bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }

bool is_among(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

std::optional<SplitKind> split_in_word(std::string_view word) {
  for (const std::string_view ending : {"dataset", "set", "data", "images", "list", "labels"}) {
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  return word == "trainval" ? SplitKind::train : split_named(word);
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  char previous = ' ';
  for (const char letter : name) {
    if (is_capital(letter) || is_small_letter(letter)) {
      const bool continues =
          is_capital(previous) || (is_small_letter(previous) && !is_capital(letter));
      if (!continues) words.emplace_back();
      words.back() += is_capital(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    previous = letter;
  }
  return words;
}

bool has_word(std::string_view name, Words words) {
  return std::ranges::any_of(words_in(name),
                             [&](const std::string& word) { return is_among(word, words); });
}

std::string folded_name(std::string_view name) {
  std::string text = lowercase(name);
  std::erase_if(text, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return text;
}

bool is_named(std::string_view name, Words folded_names) {
  return is_among(folded_name(name), folded_names);
}

std::optional<SplitKind> split_in_name(std::string_view name) {
  std::set<SplitKind> kinds;
  for (const std::string& word : words_in(name)) {
    if (const auto kind = split_in_word(word)) kinds.insert(*kind);
  }
  if (kinds.contains(SplitKind::train)) kinds.erase(SplitKind::validation);
  return kinds.size() == 1 ? std::optional(*kinds.begin()) : std::nullopt;
}

std::optional<SplitKind> split_in_shard_name(std::string_view name) {
  if (lowercase(name).find("t10k") != std::string::npos) return SplitKind::test;
  std::optional<SplitKind> last;
  for (const std::string& word : words_in(name)) {
    if (const auto kind = split_in_word(word)) last = kind;
  }
  return last;
}

std::optional<SplitKind> split_in_path(std::string_view folders) {
  std::optional<SplitKind> innermost;
  for (const std::string_view folder : split(folders, '/')) {
    if (const auto kind = split_in_name(folder)) innermost = kind;
  }
  return innermost;
}

bool names_storage(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  const auto is_part = [](const std::string& word) {
    return is_among(word, {"part", "fold", "batch", "shard", "chunk", "split", "subset"});
  };
  const auto is_storage = [&](const std::string& word) {
    // "train" is a class of many sets.
    return (split_in_word(word) && (words.size() > 1 || lowercase(name) != "train")) ||
           is_among(word, {"images", "image", "imgs", "img", "pics", "jpeg", "jpg", "png",
                           "jpegimages", "data", "dataset", "set", "all", "annotations", "labels",
                           "groundtruth", "unlabeled", "unlabelled"});
  };
  // "all" and "set" count only beside other words, as the first is also a leukaemia.
  if (words.empty() || (words.size() == 1 && is_among(words.front(), {"all", "set"}))) return false;
  const bool numbered = name.find_first_of("0123456789") != std::string_view::npos;
  return std::ranges::all_of(words, is_storage) ||
         (numbered && is_part(words.back()) &&
          is_storage(words[words.size() > 1 ? words.size() - 2 : 0])) ||
         (numbered && words.size() == 1 &&
          is_among(words.front(), {"fold", "shard", "chunk", "split", "subset"}));
}

bool names_masks(std::string_view name) {
  return has_word(name, {"mask", "masks", "segmentation", "segmentations"});
}

std::string some_of(const std::vector<std::string>& names, Index most) {
  const Index shown = std::min(std::ssize(names), most);
  const std::string listed = join({names.begin(), names.begin() + shown}, ", ");
  return shown == std::ssize(names)
             ? listed
             : fmt::format("{} and {} more", listed, format_count(std::ssize(names) - shown));
}

}  // namespace residua
