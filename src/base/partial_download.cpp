#include "base/partial_download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index max_download_bytes = Index{16} << 30;

fs::path validator_file(const fs::path& part) { return part.string() + ".version"; }

std::string validator_of(const fs::path& part) {
  std::string validator;
  std::ignore = data_error_from(
      [&] { validator = as_text(read_file(validator_file(part), 1024, ErrorKind::data)); });
  return validator;
}

void remove_part(const fs::path& part) {
  unlink(part.c_str());
  unlink(validator_file(part).c_str());
}

std::vector<fs::path> parts_of(const fs::path& file) {
  std::vector<fs::path> parts;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(file.parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(file.filename().string() + ".") && name.ends_with(".part"))
      parts.push_back(entry.path());
  }
  return parts;
}

/// Returns nothing for a part that has gone, as any may at any moment: the process that finishes
/// first deletes them all.
std::optional<fs::file_time_type> last_written(const fs::path& part) {
  std::error_code gone;
  const fs::file_time_type time = fs::last_write_time(part, gone);
  return gone ? std::nullopt : std::optional(time);
}

/// The hosts' clocks may differ, so ages are counted from `own_part`, which has just been written.
void remove_abandoned_parts(const std::vector<fs::path>& parts, const fs::path& own_part) {
  // No running download stands still for this long, and parts must not pile up.
  constexpr std::chrono::minutes abandoned{10};
  const auto now = last_written(own_part);
  if (!now) return;
  for (const fs::path& part : parts) {
    if (const auto written = last_written(part); written && *now - *written > abandoned)
      remove_part(part);
  }
}

}  // namespace

PartialDownload::PartialDownload(const Download& wanted)
    : wanted_(wanted),
      path_(fmt::format("{}.{}.part", wanted.file.string(), unique_name())),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666)) {
  check(file_.id() >= 0);
  if (data_error_from([&] { copy_longest_part(); })) restart();
}

PartialDownload::~PartialDownload() {
  if (size() == 0) remove_part(path_);
}

Index PartialDownload::size() const { return lseek(file_.id(), 0, SEEK_END); }

void PartialDownload::copy_longest_part() {
  constexpr Index piece_bytes = Index{1} << 22;
  const std::vector<fs::path> parts = parts_of(wanted_.file);
  const auto longest = std::ranges::max_element(parts, {}, [](const fs::path& part) {
    std::error_code gone;
    const auto bytes = fs::file_size(part, gone);
    return gone ? 0 : bytes;
  });
  if (longest == parts.end()) return;
  const std::string validator = validator_of(*longest);
  if (validator.empty()) return;
  const InputFile source(*longest);
  for (Index at = 0; at < source.size(); at += piece_bytes)
    check(file_.write_all(as_text(source.read(at, piece_bytes))));
  // Its owner may have started again meanwhile.
  if (validator_of(*longest) != validator || size() != source.size()) restart();
  set_validator(validator);
  remove_abandoned_parts(parts, path_);
}

http::Reply PartialDownload::receive_rest(Index stall_seconds) {
  std::vector<std::string> headers = wanted_.headers;
  if (size() > 0 && !validator_.empty())
    headers.insert(headers.end(),
                   {fmt::format("Range: bytes={}-", size()), "If-Range: " + validator_});
  std::optional<Index> total;
  const auto receive = [&](const http::Reply& reply, std::string_view bytes) {
    if (!reply.has_content()) return;
    if (!total) total = begin(reply);
    if (std::max(*total, size()) > max_download_bytes) {
      restart();
      fail_data(in_file(wanted_.url), "is past the limit of {}.", format_bytes(max_download_bytes));
    }
    check(file_.write_all(bytes));
    if (wanted_.progress) wanted_.progress(size(), std::max(*total, size()));
  };
  http::Reply reply = http::get(wanted_.url, headers, stall_seconds, receive);
  if (reply.has_content() && reply.failure.empty() && size() < total.value_or(0))
    reply.failure = "the file was cut short";
  return reply;
}

Index PartialDownload::begin(const http::Reply& reply) {
  const std::string range = reply.header("content-range");
  if (reply.status == 200) {
    restart();
    const std::string tag = reply.header("etag");
    // A weak tag does not promise the same bytes.
    set_validator(tag.starts_with('"') ? tag : reply.header("last-modified"));
  } else if (!range.starts_with(fmt::format("bytes {}-", size()))) {
    restart();
    fail(in_file(wanted_.url), "the server sent another part than was asked for.",
         Remedy("Try again."));
  }
  const auto total = parse_integer(reply.status == 200 ? reply.header("content-length")
                                                       : range.substr(range.find('/') + 1));
  return total ? *total : parse_integer(reply.header("x-linked-size")).value_or(0);
}

void PartialDownload::set_validator(const std::string& validator) {
  validator_ = validator;
  write_file_atomically(validator_file(path_), {validator});
}

void PartialDownload::restart() { check(ftruncate(file_.id(), 0) == 0); }

void PartialDownload::commit() {
  // A process that finished first has deleted this part, and its file is as good.
  std::error_code ignored;
  check((fsync(file_.id()) == 0 && rename(path_.c_str(), wanted_.file.c_str()) == 0) ||
        fs::exists(wanted_.file, ignored));
}

void PartialDownload::discard_all_parts() const {
  remove_part(path_);
  for (const fs::path& part : parts_of(wanted_.file)) remove_part(part);
}

void PartialDownload::check(bool succeeded) const {
  if (succeeded) return;
  fail("cannot write {}: {}.", path_.string(), last_system_error(),
       Remedy("Set RESIDUA_CACHE to a folder with room."));
}

}  // namespace residua
