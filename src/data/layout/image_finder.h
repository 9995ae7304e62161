// Finds the files that a table's cells stand for. A cell may be a path from one of a few folders.
// It may also lack its extension or folders, or begin with those of another machine, and is then
// looked up among the images of a tree.
#pragma once

#include "data/layout/reading.h"

namespace residua {

/// A tree's images by their names, without extension, letter case or leading zeros.
class StemIndex {
 public:
  /// With `by_folder`, a cell matches only files whose folder has the name of the cell's last one.
  StemIndex(const FileTree& tree, bool by_folder);

  /// Stops after `max_matches`, since so many are ambiguous in any case.
  [[nodiscard]] FileIds matches(std::string_view cell) const;

  static constexpr std::size_t max_matches = 64;

 private:
  [[nodiscard]] std::size_t bucket_of(std::string_view folder, std::string_view name) const;

  const FileTree* tree_;
  bool by_folder_;
  /// Each bucket is a chain from `first_` through `next_`.
  FileIds first_;
  FileIds next_;
};

/// How the cells of one table lead to files.
struct CellRoute {
  enum class Kind { path, stem, folder_and_stem };

  Kind kind = Kind::path;
  /// Paths start here.
  std::filesystem::path folder = {};
  /// So many of the cells that were tried lead to a file.
  Index found = 0;
};

class ImageFinder {
 public:
  /// `list` is called only when cells have to be looked up. `tree` is that of --data, if it has
  /// one.
  ImageFinder(SharedTree tree, std::optional<std::filesystem::path> image_folder,
              std::function<SharedTree()> list);

  /// Tells whether a cell is the path of a file, from the table's folder or from --image-folder.
  [[nodiscard]] bool is_file(const std::filesystem::path& table, std::string_view cell) const;
  [[nodiscard]] bool has_image_named(std::string_view cell, bool with_folder = false);
  /// Tells whether a cell leads to an image in either way.
  [[nodiscard]] bool finds(const std::filesystem::path& table, std::string_view cell) {
    return has_image_named(cell) || is_file(table, cell);
  }

  [[nodiscard]] CellRoute route_for(const std::filesystem::path& table, const TextList& some_cells);

  /// Returns a set without labels. A cell that leads nowhere gives an image that cannot be read.
  /// One that could be any of several files is a data error that names no file. `splits` is empty,
  /// or has each row's split.
  [[nodiscard]] TreeImages images_for(const std::filesystem::path& table, const CellRoute& route,
                                      TextList cells, const std::vector<SplitKind>& splits = {});

 private:
  [[nodiscard]] bool exists(const std::filesystem::path& file) const;
  [[nodiscard]] const SharedTree& searched();
  [[nodiscard]] const StemIndex& index(CellRoute::Kind kind);
  [[nodiscard]] FileIds look_up(const std::filesystem::path& table, CellRoute::Kind kind,
                                const TextList& cells, const std::vector<SplitKind>& splits);

  SharedTree tree_;
  std::optional<std::filesystem::path> image_folder_;
  std::function<SharedTree()> list_;
  SharedTree searched_;
  std::map<CellRoute::Kind, StemIndex> indexes_;
};

}  // namespace residua
