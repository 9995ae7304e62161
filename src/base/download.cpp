// Decides when a download is right, and when to try it again. The waits follow huggingface_hub's:
// five more tries, after 1, 2, 4, 8 and 8 seconds, or after as long as the server asks for.
#include "base/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/cache.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/partial_download.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index max_retries = 5;
constexpr Index max_damaged_arrivals = 3;
constexpr Index max_wait_seconds = 300;
constexpr Index max_stall_seconds = 120;

/// Returns the digest that a hub announces. The ETag of a storage server to which it redirects is
/// some other hash, so only the hub's own counts.
std::string announced_digest(const http::Reply& reply) {
  std::string tag = reply.header("x-linked-etag");
  if (tag.empty() && (!reply.redirected || reply.headers.contains("x-repo-commit")))
    tag = reply.header("etag");
  std::erase(tag, '"');
  return tag.find_first_not_of("0123456789abcdef") == std::string::npos ? tag : "";
}

std::optional<std::string> damage_in(const fs::path& file, const Download& wanted,
                                     const http::Reply& reply) {
  return data_error_from([&] {
    const Index size = InputFile(file).size();
    if (const auto announced = parse_integer(reply.header("x-linked-size"));
        announced && size != announced)
      fail_data("it has {} bytes, not {}", size, *announced);
    const std::string digest = wanted.from_hub ? announced_digest(reply) : wanted.sha256;
    if (digest.size() == 64 && sha256_of(file) != digest)
      fail_data("its SHA-256 is not {}", digest);
    // The hub names a small file as Git does, and some of its mirrors by the contents alone.
    if (digest.size() == 40 && sha1_of(file, fmt::format("blob {}{}", size, '\0')) != digest &&
        sha1_of(file) != digest)
      fail_data("its SHA-1 is not {}", digest);
    if (wanted.check) wanted.check(file);
  });
}

/// Tells whether the trouble is of a kind that passes with time.
bool may_pass(const http::Reply& reply) {
  if (reply.status < 400) return !reply.failure.empty();
  return reply.status == 408 || reply.status == 416 || reply.status == 429 || reply.status >= 500;
}

std::string trouble_in(const http::Reply& reply) {
  return reply.failure.empty() ? fmt::format("the server answers {}", reply.status) : reply.failure;
}

Index seconds_to_wait(const http::Reply& reply, Index setbacks) {
  std::optional<Index> asked = parse_integer(reply.header("retry-after"));
  // The hub writes its limit as in "api";r=0;t=55.
  const std::string limit = reply.header("ratelimit");
  if (const std::size_t at = limit.find(";t=");
      !asked && reply.status == 429 && at != std::string::npos)
    asked = parse_integer(limit.substr(at + 3));
  return std::clamp<Index>(asked.value_or(std::min(Index{1} << (setbacks - 1), Index{8})), 1,
                           max_wait_seconds);
}

[[noreturn]] void give_up(const Download& wanted, const http::Reply& reply) {
  const std::string trouble = trouble_in(reply);
  if (!reply.failure.empty() || may_pass(reply)) {
    fail(in_file(wanted.name), "is not in the cache, and {} cannot be downloaded: {}.", wanted.url,
         trouble,
         reply.connected
             ? Remedy("Run residua fetch {} later, or on a node that may reach that address.",
                      wanted.name)
             : Remedy("Run residua fetch {} on a node with a network.", wanted.name));
  }
  Remedy remedy("Check the name{}.", wanted.from_hub ? ", and that the model has safetensors" : "");
  // The hub answers 401 for a name that does not exist, so as not to reveal private ones.
  if (reply.status == 401 && wanted.from_hub)
    remedy = Remedy("Check the name, and HF_TOKEN if the model is private.");
  if (reply.status == 403 || reply.status == 407)
    remedy = Remedy("A proxy may forbid this address{}.",
                    wanted.from_hub ? ", or HF_TOKEN may lack access to the model" : "");
  fail_data(in_file(wanted.name), "{} for {}.", trouble, wanted.url, remedy);
}

bool has_arrived(const Download& wanted) {
  std::error_code ignored;
  return fs::exists(wanted.file, ignored);
}

/// Waits between the attempts at one file, and gives up after too many that bring nothing.
class BackOff {
 public:
  explicit BackOff(const Download& wanted)
      : wanted_(wanted), stall_seconds_(wanted.stall_seconds) {}

  [[nodiscard]] Index stall_seconds() const { return stall_seconds_; }
  void note_progress() { setbacks_ = 0; }

  void wait_or_give_up(const http::Reply& reply) {
    // A node without a network should say so at once.
    ever_connected_ = ever_connected_ || reply.connected;
    if (!may_pass(reply) || ++setbacks_ > (ever_connected_ ? max_retries : 1))
      give_up(wanted_, reply);
    if (!ever_connected_) return;
    if (reply.timed_out && stall_seconds_ < max_stall_seconds)
      stall_seconds_ = std::min(2 * stall_seconds_, max_stall_seconds);
    const Index wait = seconds_to_wait(reply, setbacks_);
    wanted_.warn(
        fmt::format("{}: {}. Trying again in {} s.", wanted_.url, trouble_in(reply), wait));
    std::this_thread::sleep_for(std::chrono::seconds(wait));
  }

 private:
  const Download& wanted_;
  Index stall_seconds_;
  Index setbacks_ = 0;
  bool ever_connected_ = false;
};

/// Returns the reply that completed the part, or nothing if another process was quicker.
std::optional<http::Reply> complete_part(const Download& wanted, PartialDownload& partial) {
  BackOff back_off(wanted);
  for (Index furthest = partial.size(); !has_arrived(wanted);) {
    http::Reply reply = partial.receive_rest(back_off.stall_seconds());
    if (reply.has_content() && reply.failure.empty()) return reply;
    // The range began at the end: an earlier process stopped just short of renaming the file.
    if (reply.status == 416) partial.restart();
    if (partial.size() > furthest) {
      furthest = partial.size();
      back_off.note_progress();
    } else if (!has_arrived(wanted)) {
      back_off.wait_or_give_up(reply);
    }
  }
  return std::nullopt;
}

/// Returns once the file is there, whichever process has brought it.
void transfer(const Download& wanted, PartialDownload& partial) {
  for (Index arrivals = 1; const auto reply = complete_part(wanted, partial); ++arrivals) {
    const auto damage = damage_in(partial.path(), wanted, *reply);
    if (!damage) partial.commit();
    if (has_arrived(wanted)) return;
    partial.restart();
    if (arrivals < max_damaged_arrivals) continue;
    const std::string cause = damage.value_or("it went missing");
    fail_data(in_file(wanted.url), "arrived damaged {} times, and was deleted: {}{}", arrivals,
              cause, cause.ends_with('.') ? "" : ".", Remedy("Check the server and any proxy."));
  }
}

}  // namespace

fs::path download_folder(std::string_view kind) {
  const std::optional<fs::path> cache = cache_folder();
  if (!cache) fail_usage("there is no folder for downloads.", Remedy("Set RESIDUA_CACHE."));
  return *cache / kind;
}

void adopt_download(const fs::path& source, const fs::path& file) {
  create_folder(file.parent_path());
  append_to_file(file.parent_path() / ".lock", "");
  write_file_atomically(file, {as_text(read_file(source, Index{16} << 30, ErrorKind::data))});
}

void download(const Download& wanted) {
  if (has_arrived(wanted)) return;
  create_folder(wanted.file.parent_path(), /*option=*/"",
                "Set RESIDUA_CACHE to a folder that you can write to.");
  // Where this lock works, it spares the server the same transfer many times. Nothing depends on
  // it.
  const Descriptor lock(
      open((wanted.file.parent_path() / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  flock(lock.id(), LOCK_EX);
  if (has_arrived(wanted)) return;
  PartialDownload partial(wanted);
  transfer(wanted, partial);
  partial.discard_all_parts();
}

void discard_if_damaged(const Download& wanted) {
  if (!has_arrived(wanted) || access(wanted.file.c_str(), R_OK) != 0) return;
  const auto damage = damage_in(wanted.file, wanted, {});
  if (damage && unlink(wanted.file.c_str()) == 0)
    wanted.warn(
        fmt::format("{} was damaged, and has been deleted: {}", wanted.file.string(), *damage));
}

}  // namespace residua
