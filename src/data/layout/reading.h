// What a recogniser is told, and what it proposes.
#pragma once

#include <map>

#include "data/formats/file_tree.h"
#include "data/layout/label_source.h"
#include "data/split.h"

namespace residua {

struct ImageArrays;

/// Columns that the user names: by their heading, or by their number from 1.
struct ColumnChoice {
  std::optional<std::string> path = {};
  std::optional<std::string> label = {};
  std::optional<std::string> group = {};
  std::optional<std::string> split = {};
};

/// What the user has said about the layout.
struct LayoutOptions {
  ColumnChoice columns = {};
  /// A table's relative paths start here.
  std::optional<std::filesystem::path> image_folder = {};
  /// This is a further folder in which to look for DALI's index files.
  std::optional<std::filesystem::path> index_folder = {};
  LabelSource labels_from = LabelSource::automatic;
  bool skip_unlabelled = false;
  /// A prediction needs no labels, so their absence is no fault.
  bool needs_labels = true;
  /// The classes of a run that is being resumed settle any doubt about its class folders. For
  /// other tasks these are the targets, if they are known, and settle any doubt about a table's.
  std::vector<std::string> earlier_classes = {};
  Notices notices = {};
  Task task = Task::classify;
  /// Unless this is null, these arrays are the data set, and its path is only a name.
  const ImageArrays* arrays = nullptr;

  [[nodiscard]] bool asks_for_table() const {
    return columns.path || columns.label || columns.group || columns.split || image_folder;
  }
};

/// A set, and for each of its images the file in the tree, or `no_file`.
struct TreeImages {
  ImageSet set;
  FileIds files = {};
};

/// Returns a set that reads these files. It has no classes yet.
[[nodiscard]] TreeImages images_of(const SharedTree& tree, FileIds files, std::string origin);
[[nodiscard]] TreeImages subset_of(const TreeImages& images, std::vector<std::uint32_t> positions);

/// Image files that a reading passes over on purpose.
struct Exclusion {
  std::string reason;
  FileIds files;
};

/// One way to take a tree's image files as a data set.
struct Reading {
  std::map<SplitKind, TreeImages> splits = {};
  std::vector<Exclusion> exclusions = {};
  /// This is why an image that no split and no exclusion has is left out.
  std::string other_images = "outside the class folders";
  std::vector<std::string> remarks = {};
  std::vector<std::string> warnings = {};
  /// This is the error to raise if the reading is the best there is, because it may be wrong.
  std::optional<Problem> doubt = {};

  /// Returns the training split, or else the first that there is. It is null if there is none.
  [[nodiscard]] const ImageSet* leading_set() const {
    return splits.empty() ? nullptr : &splits.begin()->second.set;
  }
  /// Tells whether the reading gives targets, or two classes or more, beyond doubt.
  [[nodiscard]] bool is_convincing() const {
    return !doubt && leading_set() != nullptr &&
           (leading_set()->task != Task::classify || leading_set()->classes.size() >= 2);
  }
};

/// One split, which is read only if a command wants it.
struct Part {
  std::function<ImageSet()> open;
  /// These are the split's image files in the tree. A split in shards or arrays has none.
  FileIds files = {};
  /// This is false for images that are known to have no labels.
  bool labelled = true;
  /// This is what the labels are for.
  Task task = Task::classify;
};
using Parts = std::map<SplitKind, Part>;

}  // namespace residua
