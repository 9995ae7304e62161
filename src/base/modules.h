#pragma once

#include <filesystem>
#include <string_view>

namespace residua {

/// Where the optional module of that name would be: beside libresidua, under residua/.
[[nodiscard]] std::filesystem::path module_path(std::string_view name);

/// Loads the module for good, since its objects and exceptions may outlive any caller.
[[nodiscard]] void* load_symbol(const std::filesystem::path& file, const char* symbol);

/// Of a library that dlopen() gave.
[[nodiscard]] void* find_symbol(void* library, const char* symbol);

template <class Function>
void find_symbol(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, symbol));
}

}  // namespace residua
