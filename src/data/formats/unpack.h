#pragma once

#include <filesystem>
#include <string>

namespace residua {

/// The first kibibyte of a file, after gunzipping it if need be.
[[nodiscard]] std::string first_bytes(const std::filesystem::path& file);

/// The file itself, or if it is gzipped a fresh, unpacked copy: in the cache, or failing that in a
/// temporary folder that goes with the process. The copy of a damaged file ends in bytes that no
/// reader takes for a record, so that the loss is reported.
[[nodiscard]] std::filesystem::path unpacked(const std::filesystem::path& file);

}  // namespace residua
