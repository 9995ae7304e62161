#include "cli/ending.h"

#include <new>

#include "base/error.h"
#include "base/text.h"
#include "report/console.h"

namespace residua::cli {

Ending ending_of(const std::function<int()>& work) {
  try {
    return {work()};
  } catch (const Error& error) {
    return {static_cast<int>(error.kind()), error.what()};
  } catch (const std::bad_alloc&) {
    return {1, "out of memory. Lower --batch-size, or ask for more memory."};
  } catch (const std::exception& error) {
    return {1, error.what()};
  }
}

void print_error(const std::string& message) {
  Console(stderr).print(fmt::format("error: {}\n", printable(message)));
}

int run_with_other_ranks(const Ending& parsing, std::optional<double> stall_timeout,
                         const std::function<int(World&)>& work) {
  const std::unique_ptr<World> world = World::join(stall_timeout.value_or(default_stall_timeout));
  return world->end(parsing.code != 0 ? parsing : ending_of([&] { return work(*world); }),
                    print_error);
}

}  // namespace residua::cli
