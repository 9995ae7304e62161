#pragma once

#include <filesystem>

#include "data/image_set.h"

// These read CIFAR-10 and CIFAR-100, in their binary and Python forms.
namespace residua {

/// The files of a folder or an archive, by their bare names.
struct CifarFiles {
  std::string origin;
  std::vector<std::string> names;
  std::function<Bytes(const std::string& name)> read;
};

[[nodiscard]] std::optional<CifarFiles> cifar_in_folder(const std::filesystem::path& folder,
                                                        std::vector<std::string> names);
/// Takes an archive only under the name with which it is published.
[[nodiscard]] std::optional<CifarFiles> cifar_in_archive(const std::filesystem::path& file);

[[nodiscard]] bool has_cifar_split(const CifarFiles& files, bool training);
/// Reads one split. For CIFAR-100 it takes the fine labels.
[[nodiscard]] ImageSet read_cifar(const CifarFiles& files, bool training);

}  // namespace residua
