#include "base/forked.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Forked, GivesTheResultTheErrorOrWhatBecameOfIt) {
  const std::string large(200'000, 'x');
  EXPECT_TRUE(in_forked_process([&] { return large + "y"; }, 60) == large + "y");
  const auto outcome = [](ErrorKind kind, double timeout, void (*work)()) {
    return error_from(kind, [&] {
      std::ignore = in_forked_process(
          [&] {
            work();
            return std::string();
          },
          timeout);
    });
  };
  EXPECT_EQ(outcome(ErrorKind::usage, 60, [] { fail_usage("no"); }), "no");
  EXPECT_THAT(outcome(ErrorKind::failure, 60, [] { std::ignore = std::raise(SIGKILL); }),
              HasSubstr("crashed"));
  EXPECT_THAT(outcome(ErrorKind::failure, 0.1, [] { pause(); }), HasSubstr("no answer"));
}

}  // namespace
}  // namespace residua::testing
