#include "data/layout/folder_doubts.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "data/layout/names.h"

namespace residua {
namespace {

std::vector<std::string> folder_names(const FileTree& tree, const std::vector<Index>& folders) {
  std::vector<std::string> names;
  names.reserve(folders.size());
  for (const Index folder : folders) names.emplace_back(tree.folder_name(folder));
  return names;
}

Index fullest_of(const FileTree& tree, const std::vector<Index>& folders) {
  return std::ranges::max(folders, {}, [&](Index folder) { return tree.folder(folder).images; });
}

class ClassFolderDoubts {
 public:
  ClassFolderDoubts(const FileTree& tree, const SplitFolder& split,
                    std::vector<std::string>& warnings)
      : tree_(tree), parent_(split.folder), warnings_(warnings) {
    for (const ClassFolder& entry : split.classes) {
      folders_.push_back(entry.folder);
      images_ += tree.folder(entry.folder).images;
    }
  }

  void check_names() const {
    std::set<std::string_view> names;
    for (const Index folder : folders_) {
      const std::string_view name = tree_.folder_name(folder);
      // Beside one other class, "test" is the counterpart of "control", and "valid" of "invalid".
      const bool is_one_of_a_pair =
          folders_.size() == 2 && split_named(name) && !holds_splits(tree_, parent_);
      if (names_storage(name) && !is_one_of_a_pair)
        refuse(fmt::format("\"{}\" does not sound like a class", name),
               fullest_of(tree_, folders_));
      if (names_auxiliary(name))
        warn(fmt::format("\"{}\" does not sound like one", name), "If it is none, move it away");
      if (!names.insert(name).second) refuse(fmt::format("two are called {}", name), folder);
      for (Index inner = folder; inner < tree_.folder(folder).end_folder; ++inner) {
        if (holds_splits(tree_, inner))
          refuse(fmt::format("{} holds splits of its own", name), inner);
      }
    }
  }

  void check_depths() const {
    const Index fullest = fullest_of(tree_, folders_);
    const Index inner = unwrapped(tree_, fullest);
    Index others_depth = 0;
    for (const Index other : folders_) {
      if (other != fullest) others_depth = std::max(others_depth, depths_of_images(other).end);
    }
    const Index deeper_by = depths_of_images(fullest).begin - others_depth;
    const bool holds_most = 3 * tree_.folder(inner).images >= 2 * images_;
    if (deeper_by >= 2 || (deeper_by == 1 && holds_most && has_inner_images(tree_, inner)))
      refuse(fmt::format("the images of {} lie deeper than the others", tree_.folder_name(fullest)),
             inner);
  }

  /// Notices folders that each hold the same subfolders, as color/ and grayscale/ do.
  void check_repeats() const {
    std::map<std::string, Index> counts;
    Index nested = 0;
    for (const Index folder : folders_) {
      const std::vector<Index> inner = folders_with_images(tree_, unwrapped(tree_, folder));
      nested += inner.size() >= 2 ? 1 : 0;
      for (const std::string& name : folder_names(tree_, inner)) ++counts[name];
    }
    std::vector<std::string> shared;
    std::set<std::vector<std::string>> stems;
    for (const auto& [name, count] : counts) {
      if (count < 2 || 2 * count <= std::ssize(folders_) || names_storage(name) ||
          names_masks(name))
        continue;
      shared.push_back(name);
      stems.insert(words_in(name));
    }
    if (nested < 2 || shared.size() < 2) return;
    const std::string cause = "they hold the same folders, " + some_of(shared);
    const Index fullest = fullest_of(tree_, folders_);
    const bool are_archives = tree_.folder_path(fullest).filename() != tree_.folder_name(fullest);
    const bool are_as_many = shared.size() >= std::max<std::size_t>(folders_.size(), 3);
    // A numbered series, such as day1 and day2, is more often a batch than a class.
    if ((are_as_many || are_archives) && stems.size() > 1) refuse(cause, fullest);
    warn(cause,
         fmt::format("If those are the classes, add --labels-from innermost, or give --data {}",
                     shell_word(tree_.folder_path(fullest).string())));
  }

  /// Notices folders that only group the classes, as a/abbey and a/airport do.
  void check_groups() const {
    std::set<std::string> names;
    for (const Index folder : folders_) {
      const std::vector<Index> inner = folders_with_images(tree_, folder);
      if (tree_.folder(folder).own_images > 0) return;
      for (const std::string& name : folder_names(tree_, inner)) {
        if (name.find_first_of("0123456789") != std::string::npos || names_storage(name) ||
            !names.insert(name).second)
          return;
      }
    }
    if (names.size() <= folders_.size()) return;
    warn("they hold further folders, " + some_of({names.begin(), names.end()}),
         "If those are the classes, add --labels-from innermost");
  }

 private:
  /// Returns the least and the greatest depth of the images below a folder.
  [[nodiscard]] Range depths_of_images(Index folder) const {
    Range depths{std::numeric_limits<Index>::max(), 0};
    for (Index inner = folder; inner < tree_.folder(folder).end_folder; ++inner) {
      if (tree_.folder(inner).own_images == 0) continue;
      depths = {std::min(depths.begin, tree_.depth(inner)),
                std::max(depths.end, tree_.depth(inner))};
    }
    return depths;
  }

  void warn(const std::string& cause, const std::string& advice) const {
    warnings_.push_back(
        fmt::format("{}: {} are taken as the classes, though {}. {}. Adding --labels-from folders "
                    "ends this warning.",
                    tree_.folder_path(parent_).string(), some_of(folder_names(tree_, folders_)),
                    cause, advice));
  }

  [[noreturn]] void refuse(const std::string& cause, Index alternative) const {
    const Subject subject = in_file(tree_.folder_path(parent_));
    const std::string names = some_of(folder_names(tree_, folders_));
    if (!has_inner_images(tree_, alternative)) {
      fail_data(subject, "it is unclear whether {} are classes, because {}.", names, cause,
                Remedy("Add --labels-from folders if they are. If not, move the others away, or "
                       "give a table of paths and labels with --data."));
    }
    fail_data(subject, "it is unclear whether {} are classes, because {}.", names, cause,
              Remedy("Give --data {} to read that folder alone, or add --labels-from folders if "
                     "they are.",
                     shell_word(tree_.folder_path(alternative).string())));
  }

  const FileTree& tree_;
  Index parent_;
  std::vector<std::string>& warnings_;
  std::vector<Index> folders_;
  Index images_ = 0;
};

void check_most_images_are_used(const FileTree& tree, const FolderRoles& roles) {
  std::vector<Index> others = folders_with_images(tree, roles.home);
  Index used = 0;
  for (const auto& [kind, split] : roles.splits) {
    if (split.classes.empty()) used += tree.folder(split.folder).images;
    for (const ClassFolder& entry : split.classes) used += tree.folder(entry.folder).images;
    std::erase_if(others, [&, inner = split.folder](Index folder) {
      return inner == roles.home || (inner >= folder && inner < tree.folder(folder).end_folder);
    });
  }
  // Unlabelled images, such as STL-10's, may well be the most.
  Index rest = tree.folder(roles.home).images - used;
  std::erase_if(others, [&](Index folder) {
    const bool flat = !has_inner_images(tree, folder);
    if (flat) rest -= tree.folder(folder).images;
    return flat;
  });
  if (rest <= used) return;
  const Subject subject = in_file(tree.folder_path(roles.home));
  if (others.empty()) {
    fail_data(subject, "{} of its images lie outside the class folders, and only {} inside.",
              format_count(rest), format_count(used),
              Remedy("Give a table of paths and labels with --data, or add --labels-from folders "
                     "to leave them out."));
  }
  fail_data(subject, "{} of its images lie outside the splits, and only {} inside.",
            format_count(rest), format_count(used),
            Remedy("Give --data {} to read that folder, or add --labels-from folders if the "
                   "folders are as they should be.",
                   shell_word(tree.folder_path(fullest_of(tree, others)).string())));
}

void check_one_training_folder(const FileTree& tree, const FolderRoles& roles) {
  std::vector<Index> folders;
  for (const auto& [folder, kind] : roles.named_splits) {
    if (kind != SplitKind::train || !has_inner_images(tree, folder)) continue;
    if (split_named(tree.folder_name(folder))) return;
    folders.push_back(folder);
  }
  if (folders.size() < 2) return;
  fail_data(in_file(tree.folder_path(roles.home)), "holds several training splits: {}.",
            some_of(folder_names(tree, folders)),
            Remedy("Name the splits, as in --data {} --val-data PATH.",
                   shell_word(tree.folder_path(folders.front()).string())));
}

}  // namespace

void check_folder_roles(const FileTree& tree, const FolderRoles& roles,
                        std::vector<std::string>& warnings) {
  const SplitFolder& leading = roles.splits.begin()->second;
  check_one_training_folder(tree, roles);
  check_most_images_are_used(tree, roles);
  // Where the splits lie within the classes, the folders' names are those of splits.
  if (leading.classes.size() < 2 ||
      tree.folder(leading.classes.front().folder).parent != leading.folder)
    return;
  const ClassFolderDoubts doubts(tree, leading, warnings);
  doubts.check_names();
  doubts.check_depths();
  doubts.check_repeats();
  doubts.check_groups();
}

}  // namespace residua
