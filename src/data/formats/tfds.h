#pragma once

#include "data/formats/records.h"

// These read a folder that TensorFlow Datasets (TFDS) has prepared.
namespace residua {

struct TfdsSplit {
  std::string name;
  Index shards = 0;
  Index records = 0;
};

/// What dataset_info.json and features.json say.
struct TfdsInfo {
  std::vector<TfdsSplit> splits;
  ExampleKeys keys{{"image"}, {"label"}};
  Index classes = 0;
};

/// `features` may be empty. Errors name `origin`.
[[nodiscard]] TfdsInfo parse_tfds_info(std::string_view info, std::string_view features,
                                       const std::string& origin);

/// Finds the folder with dataset_info.json: `path`, or the newest version up to three levels below
/// it.
[[nodiscard]] std::optional<std::filesystem::path> find_tfds(const std::filesystem::path& path);
[[nodiscard]] TfdsInfo read_tfds_info(const std::filesystem::path& folder);
[[nodiscard]] ImageSet read_tfds(const std::filesystem::path& folder, const TfdsInfo& info,
                                 const TfdsSplit& split, const Notices& notices);

}  // namespace residua
