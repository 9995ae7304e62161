#include "base/text.h"
#include "support/program.h"

namespace residua::testing {
namespace {

std::string repeated_text(const std::string& piece, Index count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

class BoundedInput : public ProgramTest {
 protected:
  /// The limits only keep a fault from taking the machine down. A sanitizer needs more addresses.
  void expect_refusal(const std::string& arguments, int exit_code, const std::string& words) const {
#ifdef __SANITIZE_ADDRESS__
    const ProgramRun done = run(arguments, "ulimit -t 200;");
#else
    const ProgramRun done = run(arguments, "ulimit -t 60; ulimit -v 1000000;");
#endif
    EXPECT_EQ(done.exit_code, exit_code) << words << "\n" << done.err;
    EXPECT_THAT(done.err, HasSubstr(words));
    EXPECT_LT(done.err.size(), 4000U) << words;
  }
};

TEST_F(BoundedInput, AConfigFileThatIsNone) {
  std::string aliases = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 40; ++i) aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  const std::vector<std::pair<std::string, std::string>> cases{
      {",", "line 1: not valid YAML"},
      {",path,label\n0,a.jpg,cat\n", "not valid YAML"},
      {"lr: 1\n---\n,", "line 3: not valid YAML"},
      {repeated_text("[", 1000), "nested more than 16 deep"},
      {"mean: [" + repeated_text("1,", 100'000) + "1]", "more than 100,000 values"},
      {aliases, "more than 100,000 values"},
      {"train: &loop {epochs: *loop}", "more than 100,000 values"},
      {repeated_text("#", 1'100'000), "more than the limit of 1.0 MiB"}};
  for (const auto& [text, words] : cases) {
    scratch.write("c.yaml", text);
    expect_refusal("train --config c.yaml", 2, words);
    expect_refusal("as classifier_trainer --config_file=c.yaml", 2, words);
  }
  scratch.write("c.yaml", "optimizer: " + repeated_text("x", 1'000'000));
  expect_refusal("train --config c.yaml", 2, "no such choice");
}

TEST_F(BoundedInput, ALargeFileOfAnotherKind) {
  scratch.write("wide.csv", repeated_text("a.jpg" + repeated_text(",1", 20'000) + "\n", 3));
  expect_refusal("data check wide.csv", 3, "line 1: has more than the limit of 16,384 columns");
  scratch.write("pixels.csv", repeated_text("7" + repeated_text(",1", 16'000) + "\n", 100));
  expect_refusal("data check pixels.csv", 3, "unclear which column");
  // The rest of these files is a hole, which must never be read.
  const auto large = [&](const char* name, const std::string& start) {
    fs::resize_file(scratch.write(name, start), Index{1500} << 20);
  };
  large("line.csv", repeated_text("words ", 1'500'000));
  expect_refusal("data check line.csv", 3, "first line is longer than the limit");
  large("frame.csv", "id,label,age\n" + repeated_text("17,1,42\n", 1'200'000));
  expect_refusal("data check frame.csv", 3, "first rows name no image file");
  large("blank.csv", repeated_text("\n", 9'000'000));
  expect_refusal("data check blank.csv", 3, "has no rows of a path and a label");
  large("annotations.json", R"({"images": [)");
  expect_refusal("report annotations.json", 3, "is not a whole result");
  std::string hosts;
  for (int i = 0; i < 200'000; ++i) hosts += fmt::format("n{}\n", i);
  scratch.write("hosts", hosts);
  expect_refusal("launch --hostfile hosts train", 2, "line 100001: more than the limit");
  large("movie.safetensors", "RIFF");
  expect_refusal("predict a.png --weights movie.safetensors", 3, "not a safetensors file");
}

}  // namespace
}  // namespace residua::testing
