// A download grows in FILE.part and is renamed only once it is complete and checked, so a file
// under its final name is always whole. It resumes with a Range request that is conditional on the
// server's validator (If-Range), so parts of two versions are never joined.
#include "base/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/cache.h"
#include "base/error.h"
#include "base/files.h"
#include "base/http.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index max_download_bytes = Index{16} << 30;

std::string header_of(const http::Reply& reply, const char* name) {
  const auto found = reply.headers.find(name);
  return found == reply.headers.end() ? "" : found->second;
}

/// The file while it arrives. A second file beside it holds the validator, which is the server's
/// ETag or Last-Modified.
class PartialFile {
 public:
  explicit PartialFile(const Download& wanted)
      : wanted_(wanted),
        path_(wanted.file.string() + ".part"),
        validator_file_(path_.string() + ".version") {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    check(file_.id() >= 0);
  }

  [[nodiscard]] Index size() const { return lseek(file_.id(), 0, SEEK_END); }

  http::Reply receive_rest() {
    std::vector<std::string> headers = wanted_.headers;
    std::string validator;
    std::ignore = data_error_from(
        [&] { validator = as_text(read_file(validator_file_, 1024, ErrorKind::data)); });
    if (size() > 0 && !validator.empty()) {
      headers.push_back(fmt::format("Range: bytes={}-", size()));
      headers.push_back("If-Range: " + validator);
    }
    std::optional<Index> total;
    return http::get(wanted_.url, headers, [&](const http::Reply& reply, std::string_view bytes) {
      if (reply.status != 200 && reply.status != 206) return;
      if (!total) total = begin(reply);
      if (std::max(*total, size()) > max_download_bytes) {
        discard();
        fail_data(in_file(wanted_.url), "is past the limit of {}.",
                  format_bytes(max_download_bytes));
      }
      check(file_.write_all(bytes));
      if (wanted_.progress) wanted_.progress(size(), std::max(*total, size()));
    });
  }

  void restart() { check(ftruncate(file_.id(), 0) == 0); }

  void finish() {
    check(fsync(file_.id()) == 0);
    if (const auto damage = data_error_from([&] {
          if (wanted_.check) wanted_.check(path_);
        })) {
      discard();
      fail_data(in_file(wanted_.url), "arrived damaged, and was deleted.",
                Remedy("Fetch it again. ({})", *damage));
    }
    check(rename(path_.c_str(), wanted_.file.c_str()) == 0);
    discard();
  }

  void discard() const {
    unlink(path_.c_str());
    unlink(validator_file_.c_str());
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) {
      fail("cannot write {}: {}.", path_.string(), last_system_error(),
           Remedy("Set RESIDUA_CACHE to a folder with room."));
    }
  }

  /// Prepares the file for the reply's body, and returns the total length as far as it is known.
  Index begin(const http::Reply& reply) {
    if (reply.status == 200) {
      restart();
      const std::string tag = header_of(reply, "etag");
      // A weak tag does not promise the same bytes.
      write_file_atomically(validator_file_,
                            {tag.starts_with('"') ? tag : header_of(reply, "last-modified")});
    } else if (!header_of(reply, "content-range").starts_with(fmt::format("bytes {}-", size()))) {
      discard();
      fail(in_file(wanted_.url), "the server sent another part than was asked for.",
           Remedy("Try again."));
    }
    return size() + std::clamp<Index>(parse_integer(header_of(reply, "content-length")).value_or(0),
                                      0, 2 * max_download_bytes);
  }

  const Download& wanted_;
  fs::path path_;
  fs::path validator_file_;
  Descriptor file_;
};

}  // namespace

fs::path download_folder(std::string_view kind) {
  const std::optional<fs::path> cache = cache_folder();
  if (!cache) fail_usage("there is no folder for downloads.", Remedy("Set RESIDUA_CACHE."));
  return *cache / kind;
}

void download(const Download& wanted) {
  std::error_code ignored;
  if (fs::exists(wanted.file, ignored)) return;
  create_folder(wanted.file.parent_path(), /*option=*/"",
                "Set RESIDUA_CACHE to a folder that you can write to.");
  // If the file system has no locks, the download goes ahead without one.
  const Descriptor lock(
      open((wanted.file.parent_path() / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  flock(lock.id(), LOCK_EX);
  if (fs::exists(wanted.file, ignored)) return;

  PartialFile partial(wanted);
  http::Reply reply;
  // Retry until two attempts have made no progress.
  for (Index furthest = partial.size(), setbacks = 0; setbacks < 2;) {
    reply = partial.receive_rest();
    const bool served = reply.status == 200 || reply.status == 206;
    if (served && reply.failure.empty()) {
      partial.finish();
      return;
    }
    // The range began at the end: the last call stopped just short of renaming the file.
    if (reply.status == 416) partial.restart();
    if (partial.size() <= furthest) ++setbacks;
    furthest = std::max(furthest, partial.size());
  }
  if (partial.size() == 0) partial.discard();
  if (reply.status >= 400 && reply.status < 500 && reply.status != 429) {
    fail_data(in_file(wanted.name), "the server answers {} for {}.", reply.status, wanted.url,
              Remedy("Check the name{}.",
                     wanted.name.starts_with("hf:")
                         ? ", that the model has safetensors, and HF_TOKEN if it is private"
                         : ""));
  }
  fail(in_file(wanted.name), "is not in the cache, and {} cannot be downloaded: {}.", wanted.url,
       reply.failure.empty() ? fmt::format("the server answers {}", reply.status) : reply.failure,
       Remedy("Run residua fetch {} on a node with a network.", wanted.name));
}

}  // namespace residua
