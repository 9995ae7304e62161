#include "data/layout/array_pairs.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/formats/array_targets.h"
#include "data/formats/folders.h"
#include "data/layout/names.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

enum class ArrayRole { none, images, labels };

ArrayRole role_in(const std::string& name, const ColumnChoice& choice) {
  const auto mentions = [&](const std::string& chosen) {
    const std::vector<std::string> words = words_in(name);
    return name == chosen ||
           (!words_in(chosen).empty() && !std::ranges::search(words, words_in(chosen)).empty() &&
            chosen.find_first_of("0123456789") == std::string::npos);
  };
  if (choice.label
          ? mentions(*choice.label)
          : has_word(name, {"y", "label", "labels", "target", "targets", "ytrain", "ytest"}))
    return ArrayRole::labels;
  if (choice.path
          ? mentions(*choice.path)
          : has_word(name, {"x", "image", "images", "img", "imgs", "data", "xtrain", "xtest"}) &&
                !names_masks(name))
    return ArrayRole::images;
  return ArrayRole::none;
}

/// Returns the words in which a_images.npy and a_labels.npy agree.
std::vector<std::string> words_besides_role(const fs::path& file) {
  std::vector<std::string> words = words_in(file.stem().string());
  std::erase_if(words,
                [](const std::string& word) { return role_in(word, {}) != ArrayRole::none; });
  return words;
}

ImageSet read_array_classes(const StoredArray& images, const std::optional<StoredArray>& labels) {
  ImageSet set;
  std::optional<Problem> problem = data_problem_from([&] { set = read_arrays(images, labels); });
  if (!problem) return set;
  const bool is_of_labels = labels && problem->subject.file == labels->name();
  if (const auto task = is_of_labels ? task_suited_to(*labels) : std::nullopt) {
    problem->remedy = Remedy("{} If its rows are targets, add --task {}.", problem->remedy.text(),
                             name_of(*task));
  }
  raise_problem(*problem);
}

/// Treats a row without any target as a table's is treated.
ImageSet read_array_pair(const StoredArray& images, const std::optional<StoredArray>& labels,
                         const LayoutOptions& options) {
  if (!labels || options.task == Task::classify) return read_array_classes(images, labels);
  ImageSet set = read_arrays(images, std::nullopt);
  read_array_targets(*labels, options.task, set);
  set.format = "NumPy arrays";
  set.remarks = {fmt::format("images from {}, targets from {}", images.name(), labels->name())};
  std::vector<std::uint32_t> known;
  for (std::uint32_t row = 0; row < set.size(); ++row) {
    if (set.labels[row] != no_label) known.push_back(row);
  }
  const Index first = std::ranges::find(set.labels, no_label) - set.labels.begin();
  if (first == set.size()) return set;
  if (options.skip_unlabelled && !known.empty()) {
    set.left_out.push_back(
        {"no target in the array", set.size() - std::ssize(known), set.name(first)});
    return subset_of(set, std::move(known));
  }
  if (options.needs_labels) {
    fail_data(in_file(labels->name()), "every target of row {} is missing.", first,
              Remedy("Fill it in, or add --skip-unlabelled to leave out such rows."));
  }
  mark_unlabelled(set);
  return set;
}

struct ArrayPair {
  std::vector<StoredArray> images;
  std::vector<StoredArray> labels;
};

class ArraySorter {
 public:
  explicit ArraySorter(const LayoutOptions& options)
      : options_(options), choice_(options.columns) {}

  /// A file's only array is taken for `lone_role` if no name says otherwise.
  void add(const fs::path& file, std::optional<SplitKind> of_file,
           ArrayRole lone_role = ArrayRole::none) {
    const bool packed = kind_of_file(file.filename().string()) == FileKind::npz;
    const std::vector<StoredArray> arrays =
        packed ? arrays_in_npz(file) : std::vector{StoredArray{file}};
    for (const StoredArray& array : arrays) {
      ArrayRole role = role_in(array.key, choice_);
      if (role == ArrayRole::none && arrays.size() == 1)
        role = role_in(file.stem().string(), choice_);
      if (role == ArrayRole::none && arrays.size() == 1) role = lone_role;
      // numpy.savez(file, images, labels) gives these two names.
      if (role == ArrayRole::none && arrays.size() == 2 && array.key.starts_with("arr_"))
        role = array.key == "arr_0" ? ArrayRole::images : ArrayRole::labels;
      names_.push_back(array.key.empty() ? file.filename().string() : array.key);
      if (role == ArrayRole::none) continue;
      ArrayPair& pair =
          pairs_[split_in_name(array.key).value_or(of_file.value_or(SplitKind::train))];
      (role == ArrayRole::images ? pair.images : pair.labels).push_back(array);
    }
  }

  [[nodiscard]] bool has_labels() const {
    return std::ranges::any_of(pairs_,
                               [](const auto& entry) { return !entry.second.labels.empty(); });
  }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  [[nodiscard]] Parts parts() const {
    Parts parts;
    for (const auto& [kind, pair] : pairs_) {
      if (pair.images.empty()) continue;
      for (const auto* arrays : {&pair.images, &pair.labels}) {
        if (arrays->size() < 2) continue;
        fail_data("it is unclear whether to read {} or {}.", (*arrays)[0].name(),
                  (*arrays)[1].name(),
                  Remedy("Name the images with --path-column and the labels with --label-column, "
                         "or give one file."));
      }
      const auto labels = pair.labels.empty() ? std::nullopt : std::optional(pair.labels.front());
      parts[kind] = part_of_arrays({pair.images.front(), labels}, options_);
    }
    return parts;
  }

 private:
  const LayoutOptions& options_;
  const ColumnChoice& choice_;
  std::map<SplitKind, ArrayPair> pairs_;
  std::vector<std::string> names_;
};

}  // namespace

Part part_of_arrays(const ImageArrays& arrays, const LayoutOptions& options) {
  return {.open = [=] { return read_array_pair(arrays.images, arrays.labels, options); },
          .labelled = arrays.labels.has_value(),
          .task = options.task};
}

Parts pair_arrays(const std::map<std::optional<SplitKind>, Paths>& files,
                  const LayoutOptions& options) {
  ArraySorter sorter(options);
  for (const auto& [kind, paths] : files) {
    for (const fs::path& file : paths) sorter.add(file, kind);
  }
  return sorter.parts();
}

Parts pair_named_array(const fs::path& file, const LayoutOptions& options) {
  ArraySorter sorter(options);
  sorter.add(file, std::nullopt, ArrayRole::images);
  const fs::path folder = file.parent_path();
  for (const std::string& name : sorter.has_labels()
                                     ? std::vector<std::string>()
                                     : list_folder(folder.empty() ? "." : folder).files) {
    const FileKind kind = kind_of_file(name);
    if ((kind == FileKind::npy || kind == FileKind::npz) &&
        words_besides_role(name) == words_besides_role(file) &&
        role_in(fs::path(name).stem().string(), options.columns) == ArrayRole::labels)
      sorter.add(folder / name, std::nullopt);
  }
  Parts parts = sorter.parts();
  if (!parts.empty()) return parts;
  fail_data(in_file(file), "it is unclear which of its arrays holds images. It has {}.",
            some_of(sorter.names(), 12),
            Remedy("Name it with --path-column, and the labels with --label-column."));
}

}  // namespace residua
