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

/// Ranks the files that match a table's cell.
class Preference {
 public:
  /// The first element is the rank of the file's folder, and the second that of its name.
  using Rank = std::pair<int, int>;

  Preference(const FileTree& tree, const fs::path& table) : tree_(tree) {
    std::error_code ignored;
    const fs::path root = fs::absolute(tree.root().empty() ? "." : tree.root(), ignored);
    const fs::path inside =
        fs::absolute(table, ignored).lexically_normal().lexically_relative(root.lexically_normal());
    const std::string beside = (inside.parent_path() / "").string();
    const SplitKind own = split_in_path(inside.string()).value_or(SplitKind::train);
    for (Index folder = 0; folder < tree.folder_count(); ++folder) {
      const std::string_view path = tree.listing().folder_paths[folder];
      const std::optional<SplitKind> kind = split_in_path(path);
      const int fit = !kind ? 1 : (kind == own ? 2 : 0);
      folder_ranks_.push_back((names_masks(path) ? 0 : 8) + (path.starts_with(beside) ? 4 : 0) +
                              fit);
    }
  }

  [[nodiscard]] Rank of(Index file, std::string_view cell) const {
    const auto [folders, name] = folders_and_name(cell);
    const Index folder = tree_.folder_of(file);
    const std::string_view path = folders_and_name(tree_.listing().folder_paths[folder]).first;
    const auto shared = std::mismatch(folders.rbegin(), folders.rend(), path.rbegin(), path.rend());
    const auto shared_folders = static_cast<int>(std::count(folders.rbegin(), shared.first, '/'));
    const std::string_view own = tree_.name(file);
    // Of two files with one stem, the PNG is nearly always the other's mask.
    return {16 * shared_folders + folder_ranks_[folder],
            (own == name ? 4 : 0) + (without_extension(own) == without_extension(name) ? 2 : 0) +
                (own.ends_with(".png") ? 0 : 1)};
  }

 private:
  const FileTree& tree_;
  std::vector<int> folder_ranks_;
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
  const bool has_folders =
      count([](std::string_view cell) { return !folders_and_name(cell).first.empty(); }) > 0;
  for (const auto kind : {CellRoute::Kind::folder_and_stem, CellRoute::Kind::stem}) {
    if (kind == CellRoute::Kind::folder_and_stem && !has_folders) continue;
    const Index found =
        count([&](std::string_view cell) { return !index(kind).matches(cell).empty(); });
    if (found > best.found) return {kind, best.folder, found};
  }
  return best;
}

FileIds ImageFinder::look_up(const fs::path& table, CellRoute::Kind kind, const TextList& cells) {
  const FileTree& tree = *searched();
  const StemIndex& stems = index(kind);
  const Preference preference(tree, table);
  FileIds files(cells.size(), no_file);
  // This is the rank of the folder for each cell that matches in several, and otherwise 0.
  std::vector<int> contested(cells.size());
  parallel_for(cells.size(), [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      FileIds found = stems.matches(cells[row]);
      if (found.size() >= 2) {
        const auto rank = [&](Index file) { return preference.of(file, cells[row]); };
        std::ranges::stable_sort(found, std::greater(), rank);
        if (rank(found[0]) == rank(found[1]) || found.size() == StemIndex::max_matches) {
          fail_data("\"{}\" could be {} or {}.", cells[row], tree.path(found[0]),
                    tree.path(found[1]),
                    Remedy("Say where its images are with --image-folder, or write whole paths."));
        }
        if (rank(found[0]).first > rank(found[1]).first) contested[row] = rank(found[0]).first;
      }
      if (!found.empty()) files[row] = found.front();
    }
  });
  // Where names recur in other folders, a namesake there must not stand in for a missing image.
  std::erase(contested, 0);
  if (contested.empty()) return files;
  const int least = std::ranges::min(contested);
  for (Index row = 0; row < cells.size(); ++row) {
    if (files[row] != no_file && preference.of(files[row], cells[row]).first < least)
      files[row] = no_file;
  }
  return files;
}

TreeImages ImageFinder::images_for(const fs::path& table, const CellRoute& route, TextList cells) {
  const bool looks_up = route.kind != CellRoute::Kind::path;
  ListedFiles listed{looks_up ? searched() : tree_, FileIds(cells.size(), no_file), looks_up,
                     route.folder, std::move(cells)};
  if (looks_up) listed.files = look_up(table, route.kind, listed.cells);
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
