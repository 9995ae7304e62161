#include "base/random.h"
#include "config/config_file.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(ConfigFile, GivesBackAnyBytesOfAPath) {
  const std::vector<std::string> pieces{
      "a",  " ",    ":",    "#",    "\"",       "'",        "\\",           "\n",           "\r",
      "\t", "\x01", "\x7f", "\xe9", "\xc3\xa9", "\xc2\x85", "\xef\xbf\xbe", "\xef\xbb\xbf", "null",
      "~",  "- ",   "!!",   "*",    ",",        "---"};
  const ScratchFolder scratch;
  Random random(1, Purpose::checking);
  for (int trial = 0; trial < 500; ++trial) {
    RunSettings settings = table_defaults();
    for (Index count = 1 + random.below(4); count > 0; --count)
      settings.data.path += pieces[random.below(std::ssize(pieces))];
    const fs::path file = scratch.write("config.yaml", config_as_yaml(settings));
    ASSERT_EQ(read_config_file(file, Command::train).text("data"), settings.data.path);
  }
}

}  // namespace
}  // namespace residua::testing
