#include "backend/nvidia_libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/text.h"

namespace residua {
namespace {

using Folders = std::vector<std::filesystem::path>;

/// Returns the library folders under the roots that conda and the modules of Lmod, Spack and
/// EasyBuild name in environment variables.
Folders folders_from_variables() {
  std::vector<std::string> roots;
  for (const char* name :
       {"CUDNN_ROOT", "CUDNN_HOME", "CUDNN_PATH", "EBROOTCUDNN", "NCCL_ROOT", "NCCL_HOME",
        "EBROOTNCCL", "CONDA_PREFIX", "CUDA_PATH", "CUDA_ROOT", "EBROOTCUDA"}) {
    if (const auto root = variable(name)) roots.push_back(*root);
  }
  roots.push_back(variable("CUDA_HOME").value_or("/usr/local/cuda"));
  Folders folders;
  for (const std::filesystem::path root : roots)
    folders.insert(folders.end(), {root / "lib64", root / "lib"});
  return folders;
}

/// Asks Python for its search path, which cannot be guessed behind pyenv's shims or with a user's
/// own site folder.
std::vector<std::string> python_search_path() {
  const auto close = [](std::FILE* file) { pclose(file); };
  const char* command =
      R"(python3 -c 'import sys; print(*sys.path, sep="\n")' </dev/null 2>/dev/null)";
  // NOLINTNEXTLINE(*-command-processor): the command is fixed.
  const std::unique_ptr<std::FILE, decltype(close)> output(popen(command, "r"), close);
  std::string text;
  for (std::array<char, 4096> line{};
       output && std::fgets(line.data(), line.size(), output.get()) != nullptr;) {
    text += line.data();
  }
  return lines_with_text(text);
}

/// Wheels for CUDA 12 have a folder each, such as nvidia/cublas/lib. Most of those for CUDA 13
/// share nvidia/cu13/lib.
void add_wheels(const std::filesystem::path& site_packages, Folders& folders) {
  std::error_code ignored;
  for (const auto& wheel : std::filesystem::directory_iterator(site_packages / "nvidia", ignored))
    folders.push_back(wheel.path() / "lib");
}

/// pip puts the modules in site-packages/residua/lib/residua, so this needs no active environment.
Folders folders_from_own_wheels() {
  Folders folders;
  const std::filesystem::path package = module_path("").parent_path().parent_path().parent_path();
  if (std::error_code ignored; std::filesystem::exists(package / "__init__.py", ignored))
    add_wheels(package.parent_path(), folders);
  return folders;
}

Folders folders_from_wheels() {
  static const Folders found = [] {
    Folders folders;
    for (const std::string& entry : python_search_path()) add_wheels(entry, folders);
    return folders;
  }();
  return found;
}

struct LibrarySearch {
  void* handle = nullptr;
  /// This says why the first copy that exists did not load, or else why the loader found none.
  std::string problem = {};
};

LibrarySearch search_for(const NvidiaLibrary& library) {
  LibrarySearch search;
  const auto load_from = [&](const Folders& folders) {
    return std::ranges::any_of(folders, [&](const std::filesystem::path& folder) {
      const std::filesystem::path file = folder / library.file;
      if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return false;
      search.handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (search.handle == nullptr && search.problem.empty()) search.problem = dlerror();
      return search.handle != nullptr;
    });
  };
  if (load_from(library.first_folders)) return search;
  search.handle = dlopen(library.file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (search.handle != nullptr) return search;
  const std::string loaders_problem = dlerror();
  if (load_from(library.later_folders) || load_from(folders_from_variables()) ||
      load_from(folders_from_wheels())) {
    return search;
  }
  if (search.problem.empty()) search.problem = loaders_problem;
  return search;
}

}  // namespace

std::optional<std::filesystem::path> find_in_own_wheels(const std::string& file) {
  for (const std::filesystem::path& folder : folders_from_own_wheels()) {
    if (std::error_code ignored; std::filesystem::exists(folder / file, ignored))
      return folder / file;
  }
  return std::nullopt;
}

void* find_nvidia_library(const NvidiaLibrary& library) { return search_for(library).handle; }

void* require_nvidia_library(const NvidiaLibrary& library, const std::string& needed_for) {
  const LibrarySearch search = search_for(library);
  if (search.handle != nullptr) return search.handle;
  fail("{} needs {}, which does not load ({}).", needed_for, library.name, search.problem,
       Remedy("Load its module, put its folder on LD_LIBRARY_PATH, or install it in the active "
              "environment: pip install {}, or conda install -c conda-forge {}.",
              library.wheel, library.conda_package));
}

}  // namespace residua
