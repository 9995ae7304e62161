#include "base/error.h"

#include "support/helpers.h"

namespace residua::testing {
namespace {

void refuse_batch() {
  fail_usage(for_option("batch-size", 512), "is too much for {}.", "my --lr file",
             Remedy("Lower it, or --lr to {:.1f}.", 0.25));
}

Problem problem_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return problem_of(error);
  }
  return {};
}

TEST(Problems, KeepTheirPartsAlsoAcrossProcesses) {
  const std::string packed = pack_result([] {
    refuse_batch();
    return "";
  });
  const Problem problem = problem_from([&] { unpack_result(packed); });
  EXPECT_EQ(problem.kind, ErrorKind::usage);
  EXPECT_EQ(problem.subject.option, "batch-size");
  EXPECT_EQ(problem.remedy.text(), "Lower it, or --lr to 0.2.");
  EXPECT_EQ(problem.message(), error_from(ErrorKind::usage, refuse_batch));
  EXPECT_EQ(unpack_result(pack_result([] { return std::string("a\0b", 3); })),
            std::string("a\0b", 3));
}

TEST(Problems, RespellOurOptionsButNotTheUsersText) {
  EXPECT_EQ(problem_from(refuse_batch).message({{"batch-size", "--batch_size"}, {"lr", "--rate"}}),
            "--batch_size 512: is too much for my --lr file. Lower it, or --rate to 0.2.");
}

TEST(Problems, TakeTheirFileFromACaller) {
  const Problem problem = problem_from([] {
    try {
      fail_data(Subject{.line = 7}, "is short.");
    } catch (const Error& error) {
      raise_in_file(error, "line.csv");
    }
  });
  EXPECT_EQ(problem.message(), "line.csv, line 7: is short.");
}

}  // namespace
}  // namespace residua::testing
