#include "base/text.h"

#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Text, SuggestsTheNearestWord) {
  const std::vector<std::string> flags{"epochs", "batch-size", "lr", "weight-decay", "weights"};
  EXPECT_EQ(nearest("epocs", flags), "epochs");
  EXPECT_EQ(nearest("batch_size", flags), "batch-size");
  EXPECT_EQ(nearest("wieghts", flags), "weights");
  EXPECT_EQ(nearest("batch", flags), "batch-size");
  EXPECT_EQ(nearest("banana", flags), std::nullopt);
  EXPECT_EQ(suggest("zzzzzz", {"a", "b"}), "Choose from a, b.");
}

TEST(Text, ParsesOnlyWholeFiniteNumbers) {
  EXPECT_EQ(parse_integer(" +42 "), 42);
  EXPECT_EQ(parse_real("5e-4"), 5e-4);
  for (const char* text : {"", "12x", "1.5", "99999999999999999999"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
  for (const char* text : {"", "0,5", "nan", "inf", "1e999"}) {
    EXPECT_EQ(parse_real(text), std::nullopt) << text;
  }
}

TEST(Text, FormatsForPeople) {
  EXPECT_EQ(format_count(25557032), "25,557,032");
  EXPECT_EQ(format_count(-100), "-100");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_duration(59.6), "1m00s");
  EXPECT_EQ(format_duration(7380), "2h03m");
  EXPECT_EQ(printable("a\x1b[2J\né"), "a\\x1b[2J\\x0aé");
  EXPECT_EQ(printable("\u009b2J\u00c9"), "\\u009b2J\u00c9");
}

}  // namespace
}  // namespace residua::testing
