#include "data/layout/tags.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/layout/cells.h"

namespace residua {
namespace {

using Tags = std::vector<std::string>;

/// The first of these that the column has separates its tags. A name is likelier to hold a comma
/// than a bar.
constexpr std::array<std::pair<char, std::string_view>, 3> tag_separators{
    {{'|', "bars"}, {';', "semicolons"}, {',', "commas"}}};
constexpr std::string_view tag_separator_marks = "|;,";

/// Returns what stands inside a list, a tuple or a set.
std::optional<std::string_view> inside_brackets(std::string_view cell) {
  for (const std::string_view pair : {"[]", "()", "{}"}) {
    if (cell.size() < 2 || cell.front() != pair[0] || cell.back() != pair[1]) continue;
    const std::string_view inside = trim(cell.substr(1, cell.size() - 2));
    if (inside.starts_with('\'') || inside.starts_with('"') ||
        inside.find_first_of(pair) == std::string_view::npos)
      return inside;
  }
  return std::nullopt;
}

/// Reads the strings of a list as JSON, Python or NumPy print them.
Tags quoted_tags(std::string_view rest, const TagCell& cell) {
  Tags tags;
  while (!rest.empty()) {
    std::string tag;
    std::size_t end = 1;
    for (; end < rest.size() && rest[end] != rest.front(); ++end) {
      if (rest[end] == '\\' && end + 1 < rest.size()) ++end;
      tag += rest[end];
    }
    if ((rest.front() != '\'' && rest.front() != '"') || end >= rest.size()) {
      fail_data(Subject{.line = cell.line}, "{} is not a list of quoted tags.", cell.text,
                Remedy("Put each tag in quotes, as in ['sea lion', 'gull']."));
    }
    // JSON spells the letters beyond ASCII by their codes.
    const auto as_json = rest.front() == '"'
                             ? nlohmann::json::parse(rest.substr(0, end + 1), nullptr,
                                                     /*allow_exceptions=*/false)
                             : nlohmann::json();
    if (as_json.is_string()) tag = as_json.get<std::string>();
    if (!trim(tag).empty()) tags.emplace_back(trim(tag));
    rest.remove_prefix(std::min(rest.find_first_not_of(", \t\r\n", end + 1), rest.size()));
  }
  return tags;
}

Tags pieces_of(std::string_view text, char separator) {
  Tags pieces;
  for (const std::string_view piece : split(text, separator)) {
    if (!trim(piece).empty()) pieces.emplace_back(trim(piece));
  }
  return pieces;
}

/// A cell whose tags are not in quotes, and its text without any brackets.
struct PlainCell {
  TagCell* cell;
  std::string_view text;
};

[[noreturn]] void refuse_two_separators(const TagCell& cell, const std::string& tag,
                                        std::string_view first_name, std::string_view second_name) {
  fail_data(Subject{.line = cell.line},
            "\"{}\" may be one tag or several, as both {} and {} stand between tags.", tag,
            first_name, second_name,
            Remedy("Use one separator throughout, or lists such as ['a, b', 'c']."));
}

std::set<std::string_view> all_tags_in(const std::vector<PlainCell>& cells) {
  std::set<std::string_view> all;
  for (const PlainCell& plain : cells) all.insert(plain.cell->tags.begin(), plain.cell->tags.end());
  return all;
}

/// Refuses a column in which a stray separator would make "cat dog" a tag beside "cat" and "dog".
/// Where the separator is the commoner, such a tag is as plausible as "coffee table".
void refuse_stray_separator(const std::vector<PlainCell>& cells, char separator,
                            std::string_view name) {
  const std::set<std::string_view> all = all_tags_in(cells);
  Index with_separator = 0;
  Index with_blanks = 0;
  const TagCell* example = nullptr;
  for (const PlainCell& plain : cells) {
    const Tags words = pieces_of(plain.text, ' ');
    if (plain.text.find(separator) != std::string_view::npos) {
      with_separator += plain.cell->rows;
    } else if (words.size() > 1 && std::ranges::all_of(words, [&](const std::string& word) {
                 return all.contains(word);
               })) {
      with_blanks += plain.cell->rows;
      if (example == nullptr) example = plain.cell;
    }
  }
  if (example != nullptr && with_blanks >= with_separator)
    refuse_two_separators(*example, example->tags.front(), name, "blanks");
}

/// Refuses a column with "a;b" in one row and "a,b" in another, which would make "a,b" a tag.
void refuse_second_separator(const std::vector<PlainCell>& cells, std::string_view first_name) {
  const std::set<std::string_view> all = all_tags_in(cells);
  for (const PlainCell& plain : cells) {
    for (const std::string& tag : plain.cell->tags) {
      for (const auto& [separator, name] : tag_separators) {
        if (tag.find(separator) != std::string::npos &&
            std::ranges::any_of(pieces_of(tag, separator),
                                [&](const std::string& piece) { return all.contains(piece); }))
          refuse_two_separators(*plain.cell, tag, first_name, name);
      }
    }
  }
}

/// Records which words stand next to a word, wherever it occurs. The end of a cell is an empty
/// word.
struct WordNeighbours {
  std::set<std::string_view> before;
  std::set<std::string_view> after;

  [[nodiscard]] bool has_fixed_predecessor() const { return before.size() == 1; }
  [[nodiscard]] bool has_fixed_successor() const { return after.size() == 1; }
};

/// Refuses cells that were split at their blanks, if words that keep together suggest tags such as
/// "sea lion". That is so if two words never part, or if in most cells one never leaves the other.
void refuse_tags_of_several_words(const std::vector<PlainCell>& cells) {
  std::map<std::string_view, WordNeighbours> neighbours;
  for (const PlainCell& plain : cells) {
    const Tags& words = plain.cell->tags;
    for (std::size_t i = 0; i < words.size(); ++i) {
      neighbours[words[i]].before.insert(i > 0 ? std::string_view(words[i - 1]) : "");
      neighbours[words[i]].after.insert(i + 1 < words.size() ? std::string_view(words[i + 1]) : "");
    }
  }
  const auto words = std::views::keys(neighbours);
  // Whoever writes bare_ground has kept blanks out of the tags.
  if (std::ranges::all_of(words,
                          [](std::string_view word) { return parse_real(word).has_value(); }) ||
      std::ranges::any_of(
          words, [](std::string_view word) { return word.find('_') != std::string::npos; }))
    return;
  const auto refuse = [](const TagCell& cell, std::size_t second) {
    fail_data(Subject{.line = cell.line}, "\"{} {}\" may be one tag or two.", cell.tags[second - 1],
              cell.tags[second],
              Remedy("Put semicolons between the tags. One at the end of any cell is enough to "
                     "make blanks part of the tags."));
  };
  Index with_blanks = 0;
  std::vector<std::pair<const TagCell*, std::size_t>> doubtful;
  for (const PlainCell& plain : cells) {
    const Tags& tags = plain.cell->tags;
    with_blanks += tags.size() > 1 ? 1 : 0;
    for (std::size_t i = 1; i < tags.size(); ++i) {
      const bool first_is_bound = neighbours[tags[i - 1]].has_fixed_successor();
      const bool second_is_bound = neighbours[tags[i]].has_fixed_predecessor();
      if (first_is_bound && second_is_bound) refuse(*plain.cell, i);
      if ((first_is_bound || second_is_bound) &&
          (doubtful.empty() || doubtful.back().first != plain.cell))
        doubtful.emplace_back(plain.cell, i);
    }
  }
  if (2 * std::ssize(doubtful) > with_blanks)
    refuse(*doubtful.front().first, doubtful.front().second);
}

std::string split_plain_cells(const std::vector<PlainCell>& cells, const Tags& known) {
  const auto occurs = [&](char mark) {
    return std::ranges::any_of(
        cells, [&](const PlainCell& plain) { return plain.text.find(mark) != std::string::npos; });
  };
  const auto known_have = [&](char mark) {
    return std::ranges::any_of(
        known, [&](const std::string& tag) { return tag.find(mark) != std::string::npos; });
  };
  const auto split_at = [&](char separator) {
    for (const PlainCell& plain : cells) plain.cell->tags = pieces_of(plain.text, separator);
  };
  for (const auto& [separator, name] : tag_separators) {
    if (!occurs(separator) || known_have(separator)) continue;
    split_at(separator);
    // Where the tags are known, a wrong one is refused when they are matched.
    if (known.empty()) {
      refuse_second_separator(cells, name);
      refuse_stray_separator(cells, separator, name);
    }
    return std::string(name);
  }
  if (!occurs(' ') || known_have(' ')) {
    for (const PlainCell& plain : cells) plain.cell->tags.emplace_back(plain.text);
    return "";
  }
  split_at(' ');
  if (known.empty()) refuse_tags_of_several_words(cells);
  return "blanks";
}

/// Refuses cells such as [0, 1, 0], which would otherwise give every image the tags 0 and 1.
void refuse_multi_hot_cells(const std::vector<TagCell>& cells) {
  const TagCell* longest = &cells.front();
  bool has_single = false;
  for (const TagCell& cell : cells) {
    if (!std::ranges::all_of(cell.tags, [](const std::string& tag) {
          return truth_of(tag) || is_missing(tag) || number_in(tag) == -1;
        }))
      return;
    has_single = has_single || cell.tags.size() == 1;
    if (cell.tags.size() > longest->tags.size()) longest = &cell;
  }
  if (longest->tags.size() <= (has_single ? 2U : 1U)) return;
  fail_data(Subject{.line = longest->line}, "\"{}\" is a row of 0 and 1, not a list of tags.",
            longest->text, Remedy("Give each label a column of its own."));
}

}  // namespace

bool lists_tags(std::string_view cell) {
  return inside_brackets(cell) || cell.find_first_of(tag_separator_marks) != std::string_view::npos;
}

std::string split_tags(std::vector<TagCell>& cells, const Tags& known) {
  std::vector<PlainCell> plain;
  for (TagCell& cell : cells) {
    const std::optional<std::string_view> inside = inside_brackets(cell.text);
    const std::string_view text = inside.value_or(cell.text);
    if (inside && (text.starts_with('\'') || text.starts_with('"'))) {
      cell.tags = quoted_tags(text, cell);
    } else if (!text.empty() && !is_missing(cell.text)) {
      plain.push_back({&cell, text});
    }
  }
  std::string separator = split_plain_cells(plain, known);
  refuse_multi_hot_cells(cells);
  return separator;
}

}  // namespace residua
