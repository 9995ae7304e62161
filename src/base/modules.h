#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace residua {

/// Returns where the optional module of that name would be: under residua/, beside
/// libresidua-internal.
[[nodiscard]] std::filesystem::path module_path(std::string_view name);

/// Lists the names of the modules that are there, without loading any.
[[nodiscard]] std::vector<std::string> installed_modules();

/// Loads a module and returns the address of `symbol`. The module is never unloaded, since its
/// objects and exceptions may outlive any caller.
[[nodiscard]] void* load_symbol(const std::filesystem::path& file, const char* symbol);

void require_own_version(const std::filesystem::path& module_file, std::string_view version);

/// Returns the function table that a module's function `symbol` hands over, after checking that the
/// module is of this version.
template <class Table>
[[nodiscard]] const Table& load_table(const std::filesystem::path& file, const char* symbol) {
  const Table* table = reinterpret_cast<const Table* (*)()>(load_symbol(file, symbol))();
  require_own_version(file, table->version);
  return *table;
}

/// Looks a symbol up in a handle from dlopen(), and throws if it is missing.
[[nodiscard]] void* find_symbol(void* library, const char* symbol);

template <class Function>
void find_symbol(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, symbol));
}

}  // namespace residua
