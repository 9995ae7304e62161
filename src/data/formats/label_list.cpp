#include "data/formats/label_list.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/classes.h"
#include "data/formats/folders.h"
#include "data/split.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

struct Entries {
  void add(const TableRow& row, const ListColumns& columns) {
    const auto cell = [&](std::size_t column, const char* what) -> const std::string& {
      if (column >= row.cells.size() || row.cells[column].empty()) {
        fail_data(Subject{.line = row.line}, "the {} is missing.", what,
                  Remedy("Fill it in, or remove the line."));
      }
      return row.cells[column];
    };
    if (row.cells.size() > columns.width) {
      fail_data(Subject{.line = row.line}, "has {} cells, not {}.", row.cells.size(), columns.width,
                Remedy("Put quotes round a cell that holds '{}'.", columns.separator));
    }
    std::string path = cell(columns.path, "path");
    std::ranges::replace(path, '\\', '/');
    SplitKind kind = SplitKind::train;
    if (columns.split) {
      const auto named = split_named(cell(*columns.split, "split"));
      if (!named) {
        fail_data(Subject{.line = row.line}, "\"{}\" is not a split.", row.cells[*columns.split],
                  Remedy("Write train, val or test."));
      }
      kind = *named;
    }
    rows_of[kind].push_back(static_cast<std::uint32_t>(paths.size()));
    paths.push_back(path);
    labels.push_back(label_texts.number_of(cell(columns.label, "label")));
    if (columns.group) groups.push_back(group_texts.number_of(cell(*columns.group, "group")));
  }

  TextList paths;
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> groups;
  Vocabulary label_texts;
  Vocabulary group_texts;
  std::map<SplitKind, std::vector<std::uint32_t>> rows_of;
};

Entries read_entries(std::string_view text, const ColumnChoice& choice) {
  const ListColumns columns = find_columns(text, choice);
  Entries entries;
  TableReader reader(text, columns.separator);
  while (const std::optional<TableRow> row = next_list_row(reader, columns.separator)) {
    const bool comment =
        row->cells.front().starts_with('#') && std::ranges::none_of(row->cells, looks_like_image);
    // Lists that were concatenated repeat their header.
    if (row->line >= columns.first_line && !comment && row->cells != columns.header) {
      entries.add(*row, columns);
    }
  }
  if (entries.labels.empty())
    fail_data("lists no images.", Remedy("Write one a line, with its label."));
  return entries;
}

/// Returns the candidate folder in which most of the first paths exist.
fs::path find_image_folder(const fs::path& list, const TextList& paths) {
  const fs::path beside = list.parent_path();
  return std::ranges::max({beside, beside / list.stem(), beside / "images", fs::path()}, {},
                          [&](const fs::path& folder) {
                            Index found = 0;
                            for (Index i = 0; i < std::min<Index>(paths.size(), 16); ++i) {
                              std::error_code ignored;
                              found += fs::exists(folder / paths[i], ignored) ? 1 : 0;
                            }
                            return found;
                          });
}

/// Refuses a large file that is no list by its start alone, before all of it has taken memory.
void refuse_other_table(const InputFile& file, const ListOptions& options) {
  constexpr Index head_bytes = 4 * list_head_bytes;
  constexpr Index sampled_rows = 100;
  if (file.size() <= head_bytes) return;
  const std::string head =
      decode_text(as_text(file.read(0, head_bytes)), file.name(), ErrorKind::data, /*is_cut=*/true);
  TextList paths;
  try {
    const ListColumns columns = find_columns(head, options.columns);
    TableReader reader(head, columns.separator);
    for (std::optional<TableRow> row;
         paths.size() < sampled_rows && (row = next_list_row(reader, columns.separator));) {
      if (row->line >= columns.first_line && columns.path < row->cells.size())
        paths.push_back(row->cells[columns.path]);
    }
  } catch (const Error& error) {
    raise_in_file(error, file.name());
  }
  const fs::path folder =
      options.image_folder ? *options.image_folder : find_image_folder(file.name(), paths);
  for (const std::string& path : paths.strings()) {
    if (std::error_code ignored;
        looks_like_image(path) || fs::is_regular_file(folder / path, ignored))
      return;
  }
  fail_data(in_file(file.name()), "its first rows name no image file.",
            Remedy("Give a list of paths and labels, or check --path-column and --image-folder."));
}

void warn_of_look_alikes(const ImageSet& set, const Notices& notices) {
  std::map<std::string, std::string> spelling;
  for (const std::string& name : set.classes) {
    const auto [earlier, added] = spelling.emplace(lowercase(name), name);
    if (added) continue;
    notices.warn(fmt::format(R"({}: "{}" and "{}" are taken as two classes.)", set.origin,
                             earlier->second, name));
    return;
  }
}

void warn_of_words_among_numbers(const ImageSet& set, const Notices& notices) {
  const auto is_word = [](const std::string& name) { return !parse_real(name); };
  const Index words = std::ranges::count_if(set.classes, is_word);
  if (words == 0 || 2 * words > std::ssize(set.classes)) return;
  notices.warn(
      fmt::format("{}: the label \"{}\" is not a number as others are, so all are taken as names.",
                  set.origin, *std::ranges::find_if(set.classes, is_word)));
}

void warn_of_shared_groups(const Splits& splits, const Vocabulary& names, const Notices& notices) {
  if (!splits.train || !splits.validation) return;
  const std::set<std::int32_t> trained(splits.train->groups.begin(), splits.train->groups.end());
  for (const std::int32_t group : splits.validation->groups) {
    if (!trained.contains(group)) continue;
    notices.warn(fmt::format(
        "{}: the group \"{}\" is in both splits, which flatters the accuracy. Use --val-split "
        "in place of the split column.",
        splits.train->origin, names.texts[group]));
    return;
  }
}

}  // namespace

bool is_list_file(std::string_view name) {
  const std::string lower = lowercase(name);
  return lower.ends_with(".csv") || lower.ends_with(".tsv") || lower.ends_with(".txt") ||
         lower.ends_with(".lst");
}

Splits parse_label_list(ByteView contents, const fs::path& file, const ListOptions& options,
                        const Notices& notices) {
  const std::string text = decode_text(as_text(contents), file.string(), ErrorKind::data);
  Entries entries;
  try {
    entries = read_entries(text, options.columns);
  } catch (const Error& error) {
    raise_in_file(error, file);
  }
  ImageSet whole{file.string(), "list", std::move(entries.labels)};
  whole.groups = std::move(entries.groups);
  interpret_labels(whole, entries.label_texts.texts.strings());
  warn_of_look_alikes(whole, notices);
  warn_of_words_among_numbers(whole, notices);
  const fs::path folder =
      options.image_folder ? *options.image_folder : find_image_folder(file, entries.paths);
  attach_files(whole, folder, std::move(entries.paths));
  whole.read = [read = whole.read, name = whole.name](Index i) {
    StoredImage image;
    const auto error = data_error_from([&] { image = read(i); });
    if (!error) return image;
    const bool accented =
        std::ranges::any_of(name(i), [](char letter) { return (letter & 0x80) != 0; });
    if (!accented) fail_data("{}", *error);
    fail_data("{}", *error,
              Remedy("Its accents must be stored as in the file's name: macOS writes them "
                     "decomposed (NFD), and most other systems composed (NFC)."));
  };

  Splits splits;
  for (auto& [kind, rows] : entries.rows_of) {
    auto& split = kind == SplitKind::train ? splits.train : splits.validation;
    if (!split) split = subset_of(whole, std::move(rows));
  }
  warn_of_shared_groups(splits, entries.group_texts, notices);
  return splits;
}

Splits read_label_list(const fs::path& file, const ListOptions& options, const Notices& notices) {
  constexpr Index max_list_bytes = Index{2} << 30;
  if (const InputFile whole(file); whole.size() <= max_list_bytes)
    refuse_other_table(whole, options);
  return parse_label_list(read_file(file, max_list_bytes, ErrorKind::data), file, options, notices);
}

}  // namespace residua
