#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

#include "base/files.h"
#include "config/request.h"
#include "support/samples.h"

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

/// The files from other tools that lie beside the checkout on some machines, if they do.
[[nodiscard]] std::optional<fs::path> outside_data();

/// The message of the error that `action` must throw.
std::string error_from(ErrorKind kind, const std::function<void()>& action);

/// `flags` are pairs of an option's name and its value, between blanks.
[[nodiscard]] Request request_for(Command command, std::string_view flags);

/// Class folders of noisy red, green and blue pictures of mixed sizes, half JPEG and half PNG.
void write_colour_folders(const ScratchFolder& scratch, const fs::path& split, Index per_class);

}  // namespace residua::testing
