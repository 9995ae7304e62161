#pragma once

#include "data/image_set.h"

namespace residua {

/// Makes a class name of any text. If the text is not UTF-8, which a weights file requires, its
/// non-ASCII bytes become %XX.
[[nodiscard]] std::string class_name_of(std::string_view text);

/// Returns "0", "1", ..., which is what classes are called when nothing names them.
[[nodiscard]] std::vector<std::string> numbered_classes(Index count, Index first = 0);

/// Gives classes to a set whose labels are the numbers in its files: one for each number up to the
/// largest, named from `names` where that has an entry.
void number_classes(ImageSet& set, Numbering::Basis basis, std::vector<std::string> names = {});

/// Gives classes to a set whose labels are positions in `texts`, the labels as its files spell
/// them. If all texts are whole numbers, the set becomes numbered. Otherwise the sorted texts are
/// its classes.
void interpret_labels(ImageSet& set, const std::vector<std::string>& texts);

/// Decides for both splits together whether numbered labels count from 0 or from 1: as `given`, or
/// else from 1 if no label is 0 and the format leaves it open.
void settle_first_label(Splits& splits, std::optional<Index> given);

/// The weights or the training split whose classes another set is to adopt.
struct ClassOwner {
  /// Messages use this name.
  std::string name;
  /// This is set if the owner's class names are only positions, so that matching by name means
  /// nothing.
  bool anonymous = false;
};

/// Makes the set's labels positions in `classes`. Labels are matched by name, so a class that the
/// set lacks shifts nothing. Failing that, numbered labels are taken as positions. So are named
/// labels, if `classes` are just as many plain numbers or both sides are ImageNet's. A label
/// without a class is a data error.
void adopt_classes(ImageSet& set, const std::vector<std::string>& classes, const ClassOwner& owner);

}  // namespace residua
