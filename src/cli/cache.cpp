#include "base/cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"
#include "weights/cache_contents.h"

namespace residua::cli {

int cache_command(const Invocation& invocation) {
  const std::vector<std::string> words(invocation.paths.begin(), invocation.paths.end());
  if (!words.empty() && words.front() != "clear") {
    fail_usage("cache {}: no such action.", words.front(),
               Remedy("Run residua cache to see the cache, or residua cache clear to empty it."));
  }
  const std::optional<std::filesystem::path> folder = cache_folder();
  if (!folder) fail_usage("there is no cache.", Remedy("Set RESIDUA_CACHE or HOME."));
  Output output(invocation.request);
  const std::vector<CachePart> parts = cache_contents(*folder);
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const CachePart& part : parts) names.push_back(part.name);
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (std::ranges::count(names, words[i]) == 0)
      fail_usage("{}: the cache has no such part.", words[i],
                 Remedy("{}", suggest(words[i], names)));
  }
  std::optional<Index> freed;
  for (const CachePart& part : parts) {
    if (words.size() != 1 && std::ranges::count(words, part.name) == 0) continue;
    clear_cache_part(*folder, part);
    freed = 0;
  }
  const std::vector<CachePart> left = freed ? cache_contents(*folder) : parts;
  for (std::size_t i = 0; freed && i < parts.size(); ++i)
    *freed += std::max<Index>(parts[i].bytes - left[i].bytes, 0);
  output.finish(cache_summary(*folder, left, freed), cache_json(*folder, left, freed));
  return 0;
}

}  // namespace residua::cli
