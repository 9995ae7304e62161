#pragma once

#include "data/layout/folder_roles.h"

namespace residua {

/// Throws a data error, with the flags for each reading, if the folders that were taken for classes
/// are as likely to be something else. A lesser suspicion is added to `warnings`.
void check_folder_roles(const FileTree& tree, const FolderRoles& roles,
                        std::vector<std::string>& warnings);

}  // namespace residua
