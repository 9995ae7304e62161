#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

#include "base/files.h"
#include "data/image/image.h"

namespace residua::testing {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A folder that is removed with all in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// Creates the folders on the way.
  fs::path write(const fs::path& name, std::string_view contents) const;  // NOLINT(*-nodiscard)
  [[nodiscard]] std::string read(const fs::path& name) const;

 private:
  fs::path path_;
};

/// The message of the error that `action` must throw.
std::string error_from(ErrorKind kind, const std::function<void()>& action);

[[nodiscard]] Image noise_image(Index height, Index width, Index channels, std::uint64_t seed = 0);
[[nodiscard]] std::string encode_png(const Image& image);
[[nodiscard]] std::string encode_jpeg(const Image& image);
[[nodiscard]] std::string encode_idx(const std::vector<std::uint32_t>& dimensions,
                                     std::string_view values);
[[nodiscard]] std::string gzip(std::string_view plain);

/// Class folders of noisy red, green and blue pictures of mixed sizes, half JPEG and half PNG.
void write_colour_folders(const ScratchFolder& scratch, const fs::path& split, Index per_class);

/// Changes one byte, or cuts the end off, as `seed` decides.
[[nodiscard]] std::string damaged(std::string bytes, std::uint64_t seed);

}  // namespace residua::testing
