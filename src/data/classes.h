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

/// Gives classes to a set whose labels are positions in `texts`: those in use, sorted.
void name_classes(ImageSet& set, const std::vector<std::string>& texts);

/// Works as name_classes() does on labels as a set's files spell them. But if all that are in use
/// are whole numbers, the set becomes numbered.
void interpret_labels(ImageSet& set, const std::vector<std::string>& texts,
                      Numbering::Basis basis = Numbering::Basis::guess);

void mark_unlabelled(ImageSet& set);

/// Returns the classes that at least one image has.
[[nodiscard]] std::vector<std::string> classes_in_use(const ImageSet& set);

/// Replaces each label by its entry in `positions`.
void relabel(ImageSet& set, const std::vector<std::int32_t>& positions);

/// Shifts a numbered set's labels and classes so that the number `first` in its files is class 0.
void count_from(ImageSet& set, Index first);

/// Decides for all splits together whether numbered labels count from 0 or from 1: as `given`, or
/// else from 1 if no label is 0 and the format leaves it open.
void settle_first_label(Splits& splits, std::optional<Index> given);

/// If the labels are ids such as 11, 44 and 75000, which leave most numbers unused, this makes them
/// the names of as many classes as there are ids.
void name_classes_by_sparse_ids(Splits& splits);

}  // namespace residua
