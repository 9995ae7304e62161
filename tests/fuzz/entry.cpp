// libFuzzer's entry points. RESIDUA_FUZZ names the reader; without it, the names are listed.
#include <fmt/format.h>

#include <cstdlib>

#include "base/parallel.h"
#include "data/image_set.h"
#include "fuzz/readers.h"

namespace {

residua::testing::Reader& chosen() {
  static residua::testing::Reader reader;
  return reader;
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming,*-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* name = std::getenv("RESIDUA_FUZZ");
  for (const auto& reader : residua::testing::all_readers()) {
    if (name == nullptr) fmt::print("{}\n", reader.name);
    if (name != nullptr && reader.name == name) chosen() = reader;
  }
  if (!chosen().read) std::exit(name == nullptr ? 0 : 2);
  for (std::size_t i = 0; i < chosen().samples.size(); ++i) {
    residua::write_file_atomically(
        fmt::format("{}/sample-{}", std::getenv("RESIDUA_FUZZ_SEEDS"), i), {chosen().samples[i]});
  }
  for (const char* variable : {"RESIDUA_CACHE", "XDG_CACHE_HOME", "HOME"}) unsetenv(variable);
  residua::set_thread_count(1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::ignore = residua::data_error_from([&] { chosen().read(std::string(data, data + size)); });
  return 0;
}
// NOLINTEND(*-identifier-naming,*-non-const-parameter)
