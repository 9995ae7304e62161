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

/// `path` may be the folder of the batch files, the folder above it, or the archive as it was
/// downloaded.
[[nodiscard]] std::optional<CifarFiles> find_cifar(const std::filesystem::path& path);

[[nodiscard]] bool has_cifar_split(const CifarFiles& files, bool training);
/// Reads one split. For CIFAR-100 it takes the fine labels.
[[nodiscard]] ImageSet read_cifar(const CifarFiles& files, bool training);

}  // namespace residua
