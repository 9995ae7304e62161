#pragma once

#include "data/formats/records.h"

// These read a folder that TensorFlow Datasets (TFDS) has prepared.
namespace residua {

inline constexpr const char* tfds_info_name = "dataset_info.json";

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

[[nodiscard]] TfdsInfo read_tfds_info(const std::filesystem::path& folder);
[[nodiscard]] ImageSet read_tfds(const std::filesystem::path& folder, const TfdsInfo& info,
                                 const TfdsSplit& split, const Notices& notices);

}  // namespace residua
