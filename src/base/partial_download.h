// A download grows in a part file of its process's own, and is renamed only once it is complete and
// checked, so a file under its final name is always whole. A second file beside the part holds the
// validator, which is the server's ETag or Last-Modified. A Range request is conditional on that
// (If-Range), so parts of two versions are never joined.
//
// A process resumes another's download by copying its part. That is safe whether or not the other
// is still running, which no host can know of another.
#pragma once

#include "base/download.h"
#include "base/files.h"
#include "base/http.h"

namespace residua {

class PartialDownload {
 public:
  explicit PartialDownload(const Download& wanted);
  PartialDownload(const PartialDownload&) = delete;
  PartialDownload& operator=(const PartialDownload&) = delete;
  /// A part that holds something stays, for a later process to resume.
  ~PartialDownload();

  [[nodiscard]] Index size() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Requests what is missing. A body that ends before the announced size counts as a failure.
  [[nodiscard]] http::Reply receive_rest(Index stall_seconds);
  void restart();
  /// Gives the part its final name.
  void commit();
  /// Deletes every process's part of this file.
  void discard_all_parts() const;

 private:
  void copy_longest_part();
  /// Prepares the file for the reply's body, and returns the total length, or 0 if it is not known.
  Index begin(const http::Reply& reply);
  void set_validator(const std::string& validator);
  void check(bool succeeded) const;

  const Download& wanted_;
  std::filesystem::path path_;
  Descriptor file_;
  std::string validator_;
};

}  // namespace residua
