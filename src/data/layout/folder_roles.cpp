#include "data/layout/folder_roles.h"

#include <algorithm>
#include <set>

#include "data/classes.h"
#include "data/layout/names.h"

namespace residua {
namespace {

/// Tells whether two names have a word in common besides that of a split, as seg_train and seg_test
/// do.
bool share_a_word(std::string_view first, std::string_view second) {
  return std::ranges::any_of(words_in(first), [&](const std::string& word) {
    return !split_in_name(word) && has_word(second, {word});
  });
}

class RoleFinder {
 public:
  RoleFinder(const FileTree& tree, bool take_all) : tree_(tree), take_all_(take_all) {}

  FolderRoles find() {
    Index home = 0;
    while (const auto inner = is_split_level(home) ? holder_of_training(home) : wrapped_by(home))
      home = *inner;
    roles_.home = home;
    if (is_split_level(home)) {
      add_splits(home);
    } else if (!add_splits_within_classes(home)) {
      std::vector<Index> classes = main_folders(home);
      if (!take_all_ && classes.size() == 1 && names_storage(tree_.folder_name(classes.front())))
        classes.clear();
      roles_.splits[SplitKind::train] = {home, as_classes(classes)};
    }
    return std::move(roles_);
  }

 private:
  [[nodiscard]] bool is_split_level(Index folder) const {
    if (!holds_splits(tree_, folder)) return false;
    if (!take_all_) return true;
    // The user has said that there are class folders, so splits must hold them, and be most
    // folders.
    const std::vector<Index> inner = folders_with_images(tree_, folder);
    const auto is_split = [&](Index child) {
      return split_in_name(tree_.folder_name(child)).has_value();
    };
    return 2 * std::ranges::count_if(inner, is_split) >= std::ssize(inner) &&
           std::ranges::any_of(inner, [&](Index child) {
             return is_split(child) && has_inner_images(tree_, child);
           });
  }

  /// Looks past a lone test folder for the folder beside it that holds the other splits.
  [[nodiscard]] std::optional<Index> holder_of_training(Index folder) const {
    std::vector<Index> inner = folders_with_images(tree_, folder);
    std::erase_if(inner, [&](Index child) {
      return split_in_name(tree_.folder_name(child)) == SplitKind::test;
    });
    if (inner.size() != 1 || split_in_name(tree_.folder_name(inner.front()))) return std::nullopt;
    const Index holder = unwrapped(tree_, inner.front());
    return is_split_level(holder) ? std::optional(holder) : std::nullopt;
  }

  /// Some downloads hold all their class folders a second time, in a folder among them.
  [[nodiscard]] bool repeats_its_neighbours(Index folder, const std::vector<Index>& all) const {
    const std::vector<Index> inner = folders_with_images(tree_, unwrapped(tree_, folder));
    if (inner.size() < 2 || inner.size() + 1 != all.size()) return false;
    std::vector<Index> neighbours = all;
    std::erase(neighbours, folder);
    const auto name = [&](Index id) { return tree_.folder_name(id); };
    return std::ranges::equal(inner, neighbours, {}, name, name);
  }

  /// Returns the folders with images, less the auxiliary ones, which it notes.
  std::vector<Index> main_folders(Index parent) {
    std::vector<Index> folders = folders_with_images(tree_, parent);
    if (take_all_ || folders.size() < 2 || are_training_classes(folders)) return folders;
    const std::vector<Index> all = folders;
    std::erase_if(folders, [&](Index folder) {
      const Index own = tree_.folder(folder).images;
      const bool is_small = 2 * own * (std::ssize(all) - 1) <= tree_.folder(parent).images - own;
      if (!(is_small && names_auxiliary(tree_.folder_name(folder))) &&
          !repeats_its_neighbours(folder, all))
        return false;
      if (std::ranges::count(roles_.auxiliary_folders, folder) == 0)
        roles_.auxiliary_folders.push_back(folder);
      return true;
    });
    return folders;
  }

  /// Returns the one folder that has most of this one's images, if it holds further folders.
  std::optional<Index> wrapped_by(Index folder) {
    const std::vector<Index> inner = main_folders(folder);
    if (inner.size() != 1 || !has_inner_images(tree_, inner.front()) ||
        2 * tree_.folder(inner.front()).images < tree_.folder(folder).images)
      return std::nullopt;
    return inner.front();
  }

  [[nodiscard]] std::vector<ClassFolder> as_classes(const std::vector<Index>& folders) const {
    std::vector<ClassFolder> classes;
    classes.reserve(folders.size());
    for (const Index folder : folders)
      classes.push_back({class_name_of(tree_.folder_name(folder)), folder});
    return classes;
  }

  [[nodiscard]] bool are_training_classes(const std::vector<Index>& folders) const {
    const auto train = roles_.splits.find(SplitKind::train);
    if (train == roles_.splits.end()) return false;
    std::set<std::string_view> known;
    for (const ClassFolder& entry : train->second.classes) known.insert(entry.name);
    return std::ranges::all_of(folders, [&](Index folder) {
      return known.contains(class_name_of(tree_.folder_name(folder)));
    });
  }

  SplitFolder contents_of_split(Index folder) {
    std::vector<Index> inner = main_folders(folder);
    for (std::optional<Index> next; !are_training_classes(inner) && (next = wrapped_by(folder));) {
      folder = *next;
      inner = main_folders(folder);
    }
    if (!are_training_classes(inner)) {
      // Keras wants a folder round unlabelled images too, as in test/unknown.
      const auto holds_no_class = [&](Index child) {
        const std::string_view name = tree_.folder_name(child);
        return names_storage(name) || split_named(name) ||
               (!take_all_ && inner.size() == 1 && roles_.splits.contains(SplitKind::train));
      };
      const auto plain = std::ranges::count_if(inner, holds_no_class);
      const auto masks = std::ranges::count_if(
          inner, [&](Index child) { return names_masks(tree_.folder_name(child)); });
      if (plain == 1 && plain + masks >= std::ssize(inner)) inner.clear();
    }
    return {folder, as_classes(inner)};
  }

  void add_splits(Index home) {
    std::map<SplitKind, std::vector<Index>> candidates;
    for (const Index folder : folders_with_images(tree_, home)) {
      const std::string_view name = tree_.folder_name(folder);
      const auto kind = split_in_name(name);
      if (!kind || names_masks(name)) continue;
      candidates[*kind].push_back(folder);
      roles_.named_splits.emplace_back(folder, *kind);
    }
    for (const auto& [kind, folders] : candidates) {
      roles_.splits[kind] = contents_of_split(std::ranges::max(folders, {}, [&](Index folder) {
        return std::pair(has_inner_images(tree_, folder),
                         split_named(tree_.folder_name(folder)).has_value());
      }));
    }
  }

  /// Recognises cat/train, cat/test, dog/train and dog/test.
  bool add_splits_within_classes(Index home) {
    std::map<SplitKind, SplitFolder> splits;
    std::vector<std::pair<Index, SplitKind>> named;
    const std::vector<ClassFolder> classes = as_classes(main_folders(home));
    for (const auto& [name, folder] : classes) {
      std::set<SplitKind> seen;
      for (const Index inner : folders_with_images(tree_, folder)) {
        const auto kind = split_in_name(tree_.folder_name(inner));
        if (!kind || has_inner_images(tree_, inner) || !seen.insert(*kind).second) return false;
        splits.try_emplace(*kind, SplitFolder{home}).first->second.classes.push_back({name, inner});
        named.emplace_back(inner, *kind);
      }
      if (!seen.contains(SplitKind::train)) return false;
    }
    if (classes.size() < 2 || splits.size() < 2) return false;
    roles_.splits = std::move(splits);
    roles_.named_splits = std::move(named);
    return true;
  }

  const FileTree& tree_;
  bool take_all_;
  FolderRoles roles_;
};

}  // namespace

std::vector<Index> folders_with_images(const FileTree& tree, Index parent) {
  std::vector<Index> folders = tree.children(parent);
  std::erase_if(folders, [&](Index folder) { return tree.folder(folder).images == 0; });
  return folders;
}

bool has_inner_images(const FileTree& tree, Index folder) {
  return tree.folder(folder).images > tree.folder(folder).own_images;
}

Index unwrapped(const FileTree& tree, Index folder) {
  for (std::vector<Index> inner; tree.folder(folder).own_images == 0 &&
                                 (inner = folders_with_images(tree, folder)).size() == 1;)
    folder = inner.front();
  return folder;
}

bool holds_splits(const FileTree& tree, Index folder) {
  const std::vector<Index> inner = folders_with_images(tree, folder);
  // Among more folders than this, comparing all their names with each other would take too long.
  constexpr std::size_t most_splits = 12;
  std::set<SplitKind> kinds;
  Index named = 0;
  for (const Index child : inner) {
    const std::string_view name = tree.folder_name(child);
    // A class may be called "train" too, but its folder holds images and it has other classes
    // beside it.
    if (split_named(name) && (inner.size() == 1 || has_inner_images(tree, child))) return true;
    const auto kind = split_in_name(name);
    if (!kind || names_masks(name)) continue;
    // The flat folders bullet_train and test_tube are classes.
    const auto is_its_twin = [&](Index other) {
      return split_in_name(tree.folder_name(other)).value_or(*kind) != kind &&
             share_a_word(name, tree.folder_name(other));
    };
    if (!split_named(name) && !names_storage(name) && !has_inner_images(tree, child) &&
        (inner.size() > most_splits || std::ranges::none_of(inner, is_its_twin)))
      continue;
    kinds.insert(*kind);
    ++named;
  }
  return kinds.size() >= 2 && 2 * named >= std::ssize(inner);
}

bool names_auxiliary(std::string_view name) {
  return is_named(
      name, {"doc", "docs", "src", "scripts", "assets", "results", "runs", "examples", "outputs",
             "checkpoints", "wandb", "lightninglogs", "previews", "thumbnails"});
}

FolderRoles find_folder_roles(const FileTree& tree, bool take_all) {
  return RoleFinder(tree, take_all).find();
}

}  // namespace residua
