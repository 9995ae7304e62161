// Matches a set's labels to the outputs of a network.
#pragma once

#include "data/image_set.h"

namespace residua {

inline constexpr std::size_t imagenet_classes = 1000;

/// How class folders were sorted when weights that do not name their classes were trained.
/// torchvision puts 10 before 2, and timm after it.
enum class ClassOrder { automatic, sorted, natural };
inline constexpr std::array<std::string_view, 3> class_order_names{"auto", "sorted", "natural"};

/// The weights or the training split whose classes another set is to adopt.
struct ClassOwner {
  /// Messages use this name.
  std::string name;
  /// This is set if the owner's class names are only positions, so that matching by name means
  /// nothing.
  bool anonymous = false;
  /// This is the order that the user states, and the one that holds for names otherwise.
  ClassOrder given_order = ClassOrder::automatic;
  ClassOrder usual_order = ClassOrder::sorted;
  /// If set, folders that are named by numbers may be positions among classes that have names.
  bool takes_numbered_folders = false;
  std::optional<Index> first_label = {};
};

/// How labels were matched.
struct ClassMatch {
  /// This completes "labels are matched to the classes ...".
  std::string method;
  /// These are the owner's classes, with the set's names in the place of positions if it has all.
  std::vector<std::string> names;
  /// The set's labels are numbers, and were taken as positions among the classes.
  bool is_by_position = false;
};

/// Makes the set's labels positions in `classes`. Labels are matched by name, so a class that the
/// set lacks shifts nothing. Failing that, numbers and ImageNet's synsets are positions, and other
/// names are put in order if there are as many as anonymous classes. A label without a class is a
/// data error, and so are numbers that could count from 0 or from 1.
///
/// For a set of targets, `classes` are the owner's targets, and the set's are put in their order.
/// They are matched by name, or by position if one side has no names. A tag that the set lacks is 0
/// for every image. A target that the owner lacks is a data error, and so is a missing column.
ClassMatch adopt_classes(ImageSet& set, const std::vector<std::string>& classes,
                         const ClassOwner& owner);

/// Returns the names of ImageNet's 1,000 classes, in the order of their synsets.
[[nodiscard]] std::vector<std::string> imagenet_class_names();

}  // namespace residua
