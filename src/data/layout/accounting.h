// Accounts for the files of a tree that a reading does not use.
#pragma once

#include "data/layout/reading.h"

namespace residua {

/// Counts by their reasons the image files that none of `parts` has.
[[nodiscard]] std::vector<LeftOut> count_left_out(const FileTree& tree, const Parts& parts,
                                                  const Reading& reading);

/// Refuses a tree in which a folder that may hold some of the data could not be listed. Any other
/// such folder gets a warning.
void check_all_was_listed(const FileTree& tree, const Parts& parts, const Notices& notices);

/// Throws the error that says what a tree holds in the place of a data set, and what to do.
[[noreturn]] void refuse_tree(const FileTree& tree);
/// Throws the error for a file of a format that Residua does not read.
[[noreturn]] void refuse_format(const std::filesystem::path& file, const std::string& subject);

}  // namespace residua
