#include "weights/cache_contents.h"

#include <glob.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/error.h"
#include "base/files.h"
#include "data/fetch.h"
#include "data/formats/unpacked_copies.h"
#include "weights/hub.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Returns the regular files that match `pattern`, which is relative to the cache.
std::vector<fs::path> cached_files(const fs::path& cache, const std::string& pattern) {
  std::string escaped;
  for (const char letter : (cache / "").string())
    escaped += letter == '/' ? "/" : std::string{'\\', letter};
  glob_t found{};
  glob((escaped + pattern).c_str(), 0, nullptr, &found);
  std::vector<fs::path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(
      files, [](const fs::path& file) { return !fs::is_regular_file(fs::symlink_status(file)); });
  return files;
}

void add_file(CachePart& part, const fs::path& file) {
  std::error_code gone;
  const auto bytes = static_cast<Index>(fs::file_size(file, gone));
  if (gone) return;
  part.files.push_back(file);
  part.bytes += bytes;
}

CachePart entries_part(const fs::path& cache, CachePart part,
                       std::initializer_list<const char*> topics) {
  for (const std::string topic : topics) {
    for (const fs::path& file : cached_files(cache, topic + "/*")) {
      if (is_cache_entry(file)) add_file(part, file);
    }
  }
  return part;
}

/// download() leaves a lock file in each folder that it writes to, which tells that from a user's.
CachePart downloads_part(const fs::path& cache, CachePart part,
                         const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    for (const char* suffix : {"", ".*part", ".*part.version"}) {
      for (const fs::path& file : cached_files(cache, pattern + suffix)) {
        if (fs::exists(file.parent_path() / ".lock")) add_file(part, file);
      }
    }
  }
  return part;
}

}  // namespace

std::vector<CachePart> cache_contents(const fs::path& cache) {
  return {
      downloads_part(cache, {"weights", "models from the Hugging Face hub"}, cached_hub_files()),
      downloads_part(cache, {"data", "data sets that were fetched by name"},
                     cached_data_set_files()),
      entries_part(cache, {"unpacked", "unpacked copies of gzipped shards and archives"},
                   {unpacked_topic}),
      entries_part(cache, {"indexes", "the lists of data sets' images"}, {"indexes-*"}),
      entries_part(cache, {"kernels", "kernels that were compiled or chosen by timing"},
                   {"kernels", "opencl"}),
      entries_part(cache, {"starts", "marks of ranks that waited for MPI to start"}, {"starts"})};
}

void clear_cache_part(const fs::path& cache, const CachePart& part) {
  const std::set<std::string> in_use = leased_file_names();
  for (const fs::path& file : part.files) {
    if (in_use.contains(file.filename())) continue;
    if (unlink(file.c_str()) != 0 && errno != ENOENT)
      fail(in_file(file), "cannot delete: {}.", last_system_error(),
           Remedy("Check the folder's permissions."));
  }
  for (const fs::path& file : part.files) {
    unlink((file.parent_path() / ".lock").c_str());
    for (fs::path folder = file.parent_path();
         folder / "" != cache / "" && rmdir(folder.c_str()) == 0;)
      folder = folder.parent_path();
  }
}

}  // namespace residua
