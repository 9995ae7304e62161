#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "graph/host_tensor.h"

namespace residua {

using Metadata = std::map<std::string, std::string>;

inline constexpr Index max_weights_bytes = Index{16} << 30;

/// A safetensors file in memory: an 8-byte length, a JSON header, then the tensors' bytes.
class SafetensorsFile {
 public:
  struct Entry {
    std::string type;
    std::vector<Index> dimensions;
    Range bytes;
  };

  /// Anything wrong with the file is a data error that names `origin`.
  SafetensorsFile(Bytes contents, std::string origin);
  [[nodiscard]] static SafetensorsFile read(const std::filesystem::path& path);
  /// Makes the constructor's checks, but reads only the header.
  static void check_layout(const std::filesystem::path& path);

  [[nodiscard]] const std::string& origin() const { return origin_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }
  /// Returns a tensor's bytes as they are stored.
  [[nodiscard]] std::string_view bytes(const std::string& name) const;
  /// Returns the CRC-32C of the whole file.
  [[nodiscard]] std::uint32_t checksum() const;
  /// Converts a tensor, which must be F64, F32, F16 or BF16, to floats.
  [[nodiscard]] std::vector<float> values(const std::string& name) const;

  /// Renames the tensors and replaces the metadata, so that another library's file looks like ours.
  /// An empty name drops a tensor. The bytes, and so the checksum, do not change.
  void translate(const std::function<std::string(const std::string&)>& rename, Metadata metadata);
  /// Tells whether translate() was called, as it is for the files of other libraries alone.
  [[nodiscard]] bool is_translated() const { return is_translated_; }

 private:
  SafetensorsFile() = default;

  /// `contents_` need hold only the header of a file of `file_bytes`.
  void parse(Index file_bytes);
  void parse_header(std::string_view header, Range data);

  Bytes contents_;
  std::string origin_;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
  bool is_translated_ = false;
};

/// Writes F32 tensors, atomically.
void write_safetensors(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors,
                       const Metadata& metadata);

}  // namespace residua
