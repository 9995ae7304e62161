#include "base/cache.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> cache_folder() {
  for (const auto& [variable, below] : {std::pair{"RESIDUA_CACHE", ""},
                                        {"XDG_CACHE_HOME", "residua"},
                                        {"HOME", ".cache/residua"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return std::nullopt;
}

/// FNV-1a, which unlike std::hash is the same in every build.
std::string digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const std::uint8_t byte : as_byte_view(text)) hash = (hash ^ byte) * 0x100000001b3U;
  return fmt::format("{:016x}", hash);
}

std::string entry(std::string_view key, std::string_view answer) {
  return fmt::format("{}\n{}\n{}", key, digest(answer), answer);
}

}  // namespace

std::optional<std::string> read_cached(std::string_view topic, std::string_view key) try {
  const auto folder = cache_folder();
  if (!folder) return std::nullopt;
  const Bytes stored = read_file(*folder / topic / digest(key), Index{1} << 20, ErrorKind::failure);
  const std::string_view answer =
      as_text(stored).substr(std::min(entry(key, "").size(), stored.size()));
  if (as_text(stored) != entry(key, answer)) return std::nullopt;
  return std::string(answer);
} catch (const Error&) {
  return std::nullopt;
}

void write_cached(std::string_view topic, std::string_view key, std::string_view answer) try {
  const auto folder = cache_folder();
  if (!folder) return;
  std::error_code ignored;
  fs::create_directories(*folder / topic, ignored);
  write_file_atomically(*folder / topic / digest(key), {entry(key, answer)});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the answer will be worked out again.
}

}  // namespace residua
