// Decides for each split whether a table or the class folders label it. A table wins where it says
// something that the folders do not. Where it only repeats them, the folders and their order stay.
#pragma once

#include "data/layout/table_search.h"

namespace residua {

[[nodiscard]] Reading weigh_tables(const FileTree& tree, FoundTables found, FolderReading folders,
                                   const LayoutOptions& options);

}  // namespace residua
