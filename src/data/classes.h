#pragma once

#include "data/image_set.h"

namespace residua {

/// A text as a class's name: bytes that are not UTF-8, which a weights file cannot hold, become
/// %XX.
[[nodiscard]] std::string class_name_of(std::string_view text);

/// "0", "1", ...: what classes are called when nothing names them.
[[nodiscard]] std::vector<std::string> numbered_classes(Index count, Index first = 0);

/// For a set whose labels are the numbers in its files: gives it classes up to the largest, with
/// the `names` that are known for them.
void number_classes(ImageSet& set, Numbering::Basis basis, std::vector<std::string> names = {});

/// For a set whose labels are positions in `texts`, which are as its files spell them: makes it
/// numbered if they all are whole numbers, and otherwise sorts them into classes.
void interpret_labels(ImageSet& set, const std::vector<std::string>& texts);

/// Decides for both splits together whether numbered labels count from 0 or from 1: as `given`, or
/// else from 1 if no label is 0 and the format leaves it open.
void settle_first_label(Splits& splits, std::optional<Index> given);

struct ClassOwner {
  /// For messages.
  std::string name;
  /// Its classes have no names of their own, not even numbers that some files gave them.
  bool anonymous = false;
};

/// Makes the set's labels positions in `classes`. They are matched by name, so one that the set
/// lacks shifts nothing. Failing that, numbered labels are taken as positions; and so are named
/// ones if `classes` are mere numbers and as many, or both are ImageNet's. A label without a class
/// is a data error.
void adopt_classes(ImageSet& set, const std::vector<std::string>& classes, const ClassOwner& owner);

}  // namespace residua
