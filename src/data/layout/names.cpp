#include "data/layout/names.h"

#include <algorithm>
#include <ranges>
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
  if (const auto whole = split_named(name)) return whole;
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

std::optional<SplitKind> split_in_path(std::string_view folders, bool certain) {
  std::optional<SplitKind> innermost;
  for (const std::string_view folder : split(folders, '/')) {
    const auto kind = split_in_name(folder);
    if (kind && (!certain || split_named(folder) || names_storage(folder))) innermost = kind;
  }
  return innermost;
}

bool names_storage(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  // These are classes too: a vehicle, and acute lymphoblastic leukaemia.
  if (words.empty() || is_named(name, {"train", "all", "set"})) return false;
  const auto is_storage = [](const std::string& word) {
    return split_in_word(word) ||
           is_among(word, {"images",    "image",      "imgs", "img",         "pics",
                           "jpeg",      "jpg",        "png",  "jpegimages",  "data",
                           "dataset",   "set",        "all",  "annotations", "groundtruth",
                           "unlabeled", "unlabelled", "pred", "predict",     "prediction"});
  };
  if (std::ranges::all_of(words, is_storage)) return true;
  if (name.find_first_of("0123456789") == std::string_view::npos) return false;
  const bool is_fold = is_among(words.back(), {"fold", "shard", "chunk", "split", "subset"});
  if (words.size() == 1) return is_fold;
  // images_part_1 is storage, but part_1 alone may be a class of a factory's.
  return (is_fold || is_among(words.back(), {"part", "batch"})) &&
         is_storage(words[words.size() - 2]);
}

bool names_masks(std::string_view name) {
  return has_word(name, {"mask", "masks", "segmentation", "segmentations"});
}

std::string_view shared_ending(std::string_view first, std::string_view second) {
  const auto differing =
      std::ranges::mismatch(first | std::views::reverse, second | std::views::reverse);
  return first.substr(first.rend() - differing.in1);
}

std::string some_of(const std::vector<std::string>& names, Index most) {
  const Index shown = std::min(std::ssize(names), most);
  const std::string listed = join({names.begin(), names.begin() + shown}, ", ");
  return shown == std::ssize(names)
             ? listed
             : fmt::format("{} and {} more", listed, format_count(std::ssize(names) - shown));
}

}  // namespace residua
