#include "base/cache.h"

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/environment.h"
#include "base/files.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string heading(std::string_view key, std::uint32_t checksum) {
  return fmt::format("{}\n{:08x}\n", key, checksum);
}

}  // namespace

CacheFolder cache_folder() {
  for (const auto& [name, below] : {std::pair{"RESIDUA_CACHE", ""},
                                    {"XDG_CACHE_HOME", "residua"},
                                    {"HOME", ".cache/residua"}}) {
    if (const auto value = variable(name)) return fs::path(*value) / below;
  }
  return std::nullopt;
}

std::optional<fs::path> cache_file(std::string_view topic, std::string_view key,
                                   const CacheFolder& folder) {
  if (!folder) return std::nullopt;
  return *folder / topic / fmt::format("{:016x}", fingerprint(key));
}

bool is_cache_entry(const fs::path& file) {
  const std::string name = file.filename().string() + ".";
  return name.find_first_not_of("0123456789abcdef") == 16 && name[16] == '.';
}

std::optional<std::string> read_cached(std::string_view topic, std::string_view key,
                                       const CacheFolder& folder) try {
  const auto path = cache_file(topic, key, folder);
  if (!path) return std::nullopt;
  const InputFile file(*path);
  const Index start = std::ssize(heading(key, 0));
  std::string answer(std::max<Index>(file.size() - start, 0), '\0');
  file.read_into(start, {reinterpret_cast<std::uint8_t*>(answer.data()), answer.size()});
  if (as_text(file.read(0, start)) != heading(key, crc32c(answer))) return std::nullopt;
  return answer;
} catch (const Error&) {
  return std::nullopt;
}

void write_cached(std::string_view topic, std::string_view key,
                  const std::vector<std::string_view>& pieces, const CacheFolder& folder) try {
  const auto path = cache_file(topic, key, folder);
  if (!path) return;
  std::error_code ignored;
  fs::create_directories(path->parent_path(), ignored);
  std::uint32_t checksum = 0;
  for (const std::string_view piece : pieces) checksum = crc32c(piece, checksum);
  AtomicFile file(*path);
  file.append(heading(key, checksum));
  for (const std::string_view piece : pieces) file.append(piece);
  file.commit();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the answer will be worked out again.
}

}  // namespace residua
