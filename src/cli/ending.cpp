#include "cli/ending.h"

#include "base/error.h"
#include "base/text.h"
#include "report/console.h"

namespace residua::cli {

ExitStatus exit_status_of(const std::function<int()>& work) {
  try {
    return {work()};
  } catch (const std::exception& error) {
    const Problem problem = problem_of(error);
    return {static_cast<int>(problem.kind), problem.message()};
  }
}

void print_error(const std::string& message) {
  Console(stderr).print(fmt::format("error: {}\n", printable(message)));
}

int run_with_other_ranks(const ExitStatus& parsing, double stall_timeout,
                         const std::function<int(RankSession&)>& work) {
  RankSession ranks(stall_timeout);
  return ranks.end(parsing.code != 0 ? parsing : exit_status_of([&] { return work(ranks); }),
                   print_error);
}

}  // namespace residua::cli
