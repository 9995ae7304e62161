#include "base/modules.h"

#include <dlfcn.h>

#include <set>

#include "base/error.h"
#include "base/version.h"

namespace residua {

std::filesystem::path module_path(std::string_view name) {
  static const char inside_this_library = 0;
  Dl_info library{};
  require(dladdr(&inside_this_library, &library) != 0, "libresidua can find itself");
  const std::filesystem::path folder = std::filesystem::path(library.dli_fname).parent_path();
  return (folder / "residua" / fmt::format("libresidua-{}.so", name)).lexically_normal();
}

std::vector<std::string> installed_modules() {
  constexpr std::string_view prefix = "libresidua-";
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(module_path("").parent_path(), ignored)) {
    const std::string stem = entry.path().stem();
    if (stem.starts_with(prefix) && entry.path().extension() == ".so")
      names.insert(stem.substr(prefix.size()));
  }
  return {names.begin(), names.end()};
}

void* load_symbol(const std::filesystem::path& file, const char* symbol) {
  void* loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = loaded == nullptr ? nullptr : dlsym(loaded, symbol);
  if (address == nullptr) {
    fail("{} does not load: {}.", file.filename().string(), dlerror(),
         Remedy("Put a missing library's folder on LD_LIBRARY_PATH."));
  }
  return address;
}

void require_own_version(const std::filesystem::path& module_file, std::string_view version) {
  if (version != program_version())
    fail("{} is from Residua {}.", module_file.string(), version,
         Remedy("Build or install again."));
}

void* find_symbol(void* library, const char* symbol) {
  void* address = dlsym(library, symbol);
  if (address == nullptr)
    fail("{}.", dlerror(), Remedy("Install a newer version of that library."));
  return address;
}

}  // namespace residua
