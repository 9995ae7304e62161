// What the names of files and folders say about their purpose.
#pragma once

#include <initializer_list>

#include "data/split.h"

namespace residua {

using Words = std::initializer_list<std::string_view>;

/// Returns the runs of letters in lower case, so that "GroundTruth_v2" gives ground, truth and v.
[[nodiscard]] std::vector<std::string> words_in(std::string_view name);
[[nodiscard]] bool has_word(std::string_view name, Words words);
/// Ignores letter case, blanks, hyphens and underscores, so that "Patient ID" equals "patient_id".
[[nodiscard]] std::string folded_name(std::string_view name);
[[nodiscard]] bool is_named(std::string_view name, Words folded_names);

/// Returns the split in a name such as seg_train or TestSet. A name with both the training and the
/// validation split is the training split, and any other name with two splits gives none.
[[nodiscard]] std::optional<SplitKind> split_in_name(std::string_view name);
/// Returns the split that is named last, as in imagenet-train-000017.tar.
[[nodiscard]] std::optional<SplitKind> split_in_shard_name(std::string_view name);
/// Returns the split of the innermost folder of a path that names one. With `certain`, a name that
/// could be a class, such as test_tube, gives none.
[[nodiscard]] std::optional<SplitKind> split_in_path(std::string_view folders,
                                                     bool certain = false);

/// Tells whether a folder's name, such as images or test1, says how data is stored and cannot be
/// that of a class.
[[nodiscard]] bool names_storage(std::string_view name);
[[nodiscard]] bool names_masks(std::string_view name);

[[nodiscard]] std::string_view shared_ending(std::string_view first, std::string_view second);

/// Lists the first few names, as in "a, b, c and 7 more".
[[nodiscard]] std::string some_of(const std::vector<std::string>& names, Index most = 3);

}  // namespace residua
