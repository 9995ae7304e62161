#include "data/layout/image_finder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "data/layout/names.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Splits a path into its folders, without the last slash, and its name.
std::pair<std::string_view, std::string_view> folders_and_name(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

/// An id may hold dots, so only the extension of an image is removed.
std::string_view without_extension(std::string_view name) {
  const FileKind kind = kind_of_file(name);
  return kind == FileKind::image || kind == FileKind::npy ? name.substr(0, name.rfind('.')) : name;
}

/// Spreadsheets drop the zeros before a number.
std::string_view search_key(std::string_view name) {
  const std::string_view stem = without_extension(name);
  if (stem.find_first_not_of("0123456789") != std::string_view::npos || stem.empty()) return stem;
  return stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1));
}

char small_letter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool same_but_for_case(std::string_view first, std::string_view second) {
  return std::ranges::equal(first, second, {}, small_letter, small_letter);
}

/// Of the files that match a cell, the one of the greatest rank is taken.
struct FolderRank {
  /// So many of the cell's own folders end the folder's path.
  Index shared_folders = 0;
  bool holds_no_masks = false;
  bool is_below_table = false;
  /// Best is the folder of the row's split, then one of no split, and then the training split's.
  Index fit_of_split = 0;

  auto operator<=>(const FolderRank&) const = default;
};

struct FileRank {
  FolderRank folder;
  bool has_same_name = false;
  bool has_same_stem = false;
  /// Of two files with one stem, the PNG is nearly always the other's mask.
  bool is_no_png = false;

  auto operator<=>(const FileRank&) const = default;
};

/// Judges the files that match the cells of one table.
class Preference {
 public:
  Preference(const FileTree& tree, const fs::path& table) : tree_(tree) {
    std::error_code ignored;
    const fs::path root = fs::absolute(tree.root().empty() ? "." : tree.root(), ignored);
    const fs::path inside =
        fs::absolute(table, ignored).lexically_normal().lexically_relative(root.lexically_normal());
    const std::string beside = (inside.parent_path() / "").string();
    table_split_ = split_in_path(inside.string());
    for (Index folder = 0; folder < tree.folder_count(); ++folder) {
      const std::string_view path = tree.listing().folder_paths[folder];
      folders_.push_back(
          {split_in_path(path), split_in_path(path, /*certain=*/true),
           names_masks(path) || has_word(path, {"trimaps", "annotations", "labels", "gt"}),
           path.starts_with(beside)});
    }
  }

  /// A namesake in another split's folder is another image. But validation rows are often drawn
  /// from the training folder. `row_split` is that of a split column.
  [[nodiscard]] bool allows(Index file, std::string_view cell,
                            std::optional<SplitKind> row_split) const {
    const std::optional<SplitKind> there = folders_[tree_.folder_of(file)].certain_split;
    if (!there) return true;
    if (const auto of_cell = split_in_path(folders_and_name(cell).first, /*certain=*/true))
      return of_cell == there;
    return there == SplitKind::train || (row_split ? row_split : table_split_) != SplitKind::train;
  }

  [[nodiscard]] FileRank rank_of(Index file, std::string_view cell,
                                 std::optional<SplitKind> row_split) const {
    const auto [folders, name] = folders_and_name(cell);
    const Index id = tree_.folder_of(file);
    const Folder& folder = folders_[id];
    const std::string_view path = folders_and_name(tree_.listing().folder_paths[id]).first;
    const std::array<std::optional<SplitKind>, 3> best_first{
        row_split.value_or(table_split_.value_or(SplitKind::train)), std::nullopt,
        SplitKind::train};
    const std::string_view own = tree_.name(file);
    return {
        .folder = {.shared_folders = std::ranges::count(shared_ending(folders, path), '/'),
                   .holds_no_masks = !folder.holds_masks,
                   .is_below_table = folder.is_below_table,
                   .fit_of_split = best_first.end() - std::ranges::find(best_first, folder.split)},
        .has_same_name = own == name,
        .has_same_stem = without_extension(own) == without_extension(name),
        .is_no_png = !own.ends_with(".png")};
  }

 private:
  struct Folder {
    std::optional<SplitKind> split;
    std::optional<SplitKind> certain_split;
    bool holds_masks;
    bool is_below_table;
  };

  const FileTree& tree_;
  std::optional<SplitKind> table_split_;
  std::vector<Folder> folders_;
};

Bytes read_listed_file(const std::string& path) {
  Bytes bytes;
  const auto error =
      data_error_from([&] { bytes = read_file(path, max_image_file_bytes, ErrorKind::data); });
  if (!error) return bytes;
  if (std::ranges::none_of(path, [](char letter) { return (letter & 0x80) != 0; }))
    fail_data("{}", *error);
  fail_data("{}", *error,
            Remedy("Its accents must be stored as in the file's name: macOS writes them "
                   "decomposed (NFD), and most other systems composed (NFC)."));
}

/// The images of a table. Each is a file of the tree, or else the path that its cell gives.
struct ListedFiles {
  [[nodiscard]] std::string name(Index i) const {
    return looked_up && files[i] != no_file ? tree->path(files[i]) : (folder / cells[i]).string();
  }

  SharedTree tree;
  FileIds files;
  bool looked_up = false;
  fs::path folder;
  TextList cells;
};

}  // namespace

StemIndex::StemIndex(const FileTree& tree, bool by_folder)
    : tree_(&tree),
      by_folder_(by_folder),
      first_(std::bit_ceil(static_cast<std::size_t>(tree.folder(0).images) + 1), no_file),
      next_(tree.file_count(), no_file) {
  // `next_` holds each image's bucket at first, and becomes the links when all are known.
  parallel_for(tree.folder_count(), [&](Range folders) {
    for (Index folder = folders.begin; folder < folders.end; ++folder) {
      const std::string_view folder_name = tree.folder_name(folder);
      for (const Index file : tree.files_of_kind(FileKind::image, tree.folder(folder).own_files))
        next_[file] = static_cast<std::int32_t>(bucket_of(folder_name, tree.name(file)));
    }
  });
  for (auto file = static_cast<std::int32_t>(tree.file_count()) - 1; file >= 0; --file) {
    if (next_[file] != no_file) next_[file] = std::exchange(first_[next_[file]], file);
  }
}

std::size_t StemIndex::bucket_of(std::string_view folder, std::string_view name) const {
  std::uint64_t hash = 0;
  for (const std::string_view text : {by_folder_ ? folder : "", search_key(name)}) {
    for (const char letter : text)
      hash = hash * 131 + static_cast<std::uint8_t>(small_letter(letter));
  }
  // Fibonacci hashing spreads names that differ only in their last digits.
  return (hash * 0x9e3779b97f4a7c15 >> 32U) & (first_.size() - 1);
}

FileIds StemIndex::matches(std::string_view cell) const {
  const auto [folders, name] = folders_and_name(cell);
  const std::string_view folder = folders_and_name(folders).second;
  const std::string_view key = search_key(name);
  FileIds found;
  for (std::int32_t file = first_[bucket_of(folder, name)];
       file != no_file && found.size() < max_matches; file = next_[file]) {
    if (same_but_for_case(search_key(tree_->name(file)), key) &&
        (!by_folder_ || same_but_for_case(tree_->folder_name(tree_->folder_of(file)), folder)))
      found.push_back(file);
  }
  return found;
}

ImageFinder::ImageFinder(SharedTree tree, std::optional<fs::path> image_folder,
                         std::function<SharedTree()> list)
    : tree_(std::move(tree)), image_folder_(std::move(image_folder)), list_(std::move(list)) {}

const SharedTree& ImageFinder::searched() {
  if (!searched_) searched_ = list_();
  return searched_;
}

const StemIndex& ImageFinder::index(CellRoute::Kind kind) {
  return indexes_.try_emplace(kind, *searched(), kind == CellRoute::Kind::folder_and_stem)
      .first->second;
}

bool ImageFinder::exists(const fs::path& file) const {
  std::error_code ignored;
  return (tree_ && tree_->file_at(file.native()) != no_file) || fs::is_regular_file(file, ignored);
}

bool ImageFinder::is_file(const fs::path& table, std::string_view cell) const {
  return exists(image_folder_.value_or(table.parent_path()) / cell);
}

bool ImageFinder::has_image_named(std::string_view cell, bool with_folder) {
  const bool has_folder = with_folder && !folders_and_name(cell).first.empty();
  return !cell.empty() &&
         !index(has_folder ? CellRoute::Kind::folder_and_stem : CellRoute::Kind::stem)
              .matches(cell)
              .empty();
}

CellRoute ImageFinder::route_for(const fs::path& table, const TextList& some_cells) {
  const auto count = [&](const auto& leads_to_a_file) {
    Index found = 0;
    for (Index i = 0; i < some_cells.size(); ++i) found += leads_to_a_file(some_cells[i]) ? 1 : 0;
    return found;
  };
  const fs::path beside = table.parent_path();
  CellRoute best{.folder = image_folder_.value_or(beside)};
  for (const fs::path& folder :
       image_folder_ ? std::vector{*image_folder_}
                     : std::vector{beside, beside / table.stem(), beside / "images", fs::path()}) {
    const Index found = count([&](std::string_view cell) { return exists(folder / cell); });
    if (found > best.found) best = {CellRoute::Kind::path, folder, found};
  }
  if (2 * best.found >= some_cells.size()) return best;
  const Preference preference(*searched(), table);
  const bool has_folders =
      count([](std::string_view cell) { return !folders_and_name(cell).first.empty(); }) > 0;
  for (const auto kind : {CellRoute::Kind::folder_and_stem, CellRoute::Kind::stem}) {
    if (kind == CellRoute::Kind::folder_and_stem && !has_folders) continue;
    const Index found = count([&](std::string_view cell) {
      return std::ranges::any_of(index(kind).matches(cell), [&](Index file) {
        return preference.allows(file, cell, std::nullopt);
      });
    });
    if (found > best.found) return {kind, best.folder, found};
  }
  return best;
}

FileIds ImageFinder::look_up(const fs::path& table, CellRoute::Kind kind, const TextList& cells,
                             const std::vector<SplitKind>& splits) {
  const FileTree& tree = *searched();
  const StemIndex& stems = index(kind);
  const Preference preference(tree, table);
  const auto split_of = [&](Index row) {
    return splits.empty() ? std::nullopt : std::optional(splits[row]);
  };
  const auto rank_of = [&](Index file, Index row) {
    return preference.rank_of(file, cells[row], split_of(row));
  };
  FileIds files(cells.size(), no_file);
  // For each split, this is the least rank by which a folder has won against another.
  std::map<std::optional<SplitKind>, FolderRank> least_winner;
  std::mutex mutex;
  parallel_for(cells.size(), [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      FileIds found = stems.matches(cells[row]);
      if (found.size() >= 2) {
        std::ranges::stable_sort(found, std::greater(),
                                 [&](Index file) { return rank_of(file, row); });
        const FileRank best = rank_of(found[0], row);
        const FileRank second = rank_of(found[1], row);
        if (best == second || found.size() == StemIndex::max_matches) {
          fail_data("\"{}\" could be {} or {}.", cells[row], tree.path(found[0]),
                    tree.path(found[1]),
                    Remedy("Say where its images are with --image-folder, or write whole paths."));
        }
        if (best.folder != second.folder) {
          const std::scoped_lock lock(mutex);
          FolderRank& least = least_winner.try_emplace(split_of(row), best.folder).first->second;
          least = std::min(least, best.folder);
        }
      }
      if (!found.empty() && preference.allows(found.front(), cells[row], split_of(row)))
        files[row] = found.front();
    }
  });
  // Where names recur in other folders, a namesake there must not stand in for a missing image.
  for (Index row = 0; row < cells.size() && !least_winner.empty(); ++row) {
    const auto least = least_winner.find(split_of(row));
    if (files[row] != no_file && least != least_winner.end() &&
        rank_of(files[row], row).folder < least->second)
      files[row] = no_file;
  }
  return files;
}

TreeImages ImageFinder::images_for(const fs::path& table, const CellRoute& route, TextList cells,
                                   const std::vector<SplitKind>& splits) {
  const bool looks_up = route.kind != CellRoute::Kind::path;
  ListedFiles listed{looks_up ? searched() : tree_, FileIds(cells.size(), no_file), looks_up,
                     route.folder, std::move(cells)};
  if (looks_up) listed.files = look_up(table, route.kind, listed.cells, splits);
  TreeImages images{{table.string(), "list", std::vector<std::int32_t>(listed.files.size())},
                    listed.files};
  if (tree_ && (!looks_up || listed.tree != tree_)) {
    parallel_for(images.set.size(), [&](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row)
        images.files[row] = tree_->file_at(listed.name(row));
    });
    if (!looks_up) listed.files = images.files;
  }
  const auto kept = std::make_shared<const ListedFiles>(std::move(listed));
  images.set.name = [kept](Index i) { return kept->name(i); };
  images.set.file = [kept](Index i) {
    return kept->files[i] == no_file ? kept->name(i) : kept->tree->holder(kept->files[i]);
  };
  images.set.read = [kept](Index i) {
    return kept->files[i] == no_file ? read_listed_file(kept->name(i))
                                     : kept->tree->read(kept->files[i], max_image_file_bytes);
  };
  return images;
}

}  // namespace residua
