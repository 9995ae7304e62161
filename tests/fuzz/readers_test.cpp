#include "fuzz/readers.h"

#include "data/image_set.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Readers, ReadTheirSamplesAndAnswerDamageWithADataError) {
  unsetenv("HOME");
  unsetenv("XDG_CACHE_HOME");
  unsetenv("RESIDUA_CACHE");
  for (const Reader& reader : all_readers()) {
    Index refused = 0;
    for (const std::string& sample : reader.samples) {
      EXPECT_EQ(data_error_from([&] { reader.read(sample); }), std::nullopt) << reader.name;
      for (std::uint64_t seed = 0; seed < 250; ++seed) {
        SCOPED_TRACE(fmt::format("{}, seed {}", reader.name, seed));
        ASSERT_NO_THROW(refused +=
                        data_error_from([&] { reader.read(damaged(sample, seed)); }) ? 1 : 0);
      }
    }
    EXPECT_GT(refused, 0) << reader.name;
  }
}

}  // namespace
}  // namespace residua::testing
