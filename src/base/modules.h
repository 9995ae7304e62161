#pragma once

#include <filesystem>
#include <string_view>

namespace residua {

/// Where the optional module of that name would be: beside libresidua, under residua/.
[[nodiscard]] std::filesystem::path module_path(std::string_view name);

/// Loads the module for good, since its objects and exceptions may outlive any caller.
[[nodiscard]] void* load_symbol(const std::filesystem::path& file, const char* symbol);

void require_own_version(const std::filesystem::path& module_file, std::string_view version);

/// The table that a module's function `symbol` hands over. It begins with the module's version.
template <class Table>
[[nodiscard]] const Table& load_table(const std::filesystem::path& file, const char* symbol) {
  const Table* table = reinterpret_cast<const Table* (*)()>(load_symbol(file, symbol))();
  require_own_version(file, table->version);
  return *table;
}

/// Of a library that dlopen() gave.
[[nodiscard]] void* find_symbol(void* library, const char* symbol);

template <class Function>
void find_symbol(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, symbol));
}

}  // namespace residua
