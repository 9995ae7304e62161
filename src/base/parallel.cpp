#include "base/parallel.h"

#include <omp.h>

#include <exception>

namespace residua {

void set_thread_count(int threads) { omp_set_num_threads(threads); }

int thread_count() { return omp_get_max_threads(); }

void detail::run_parts(Index parts, PartFunction function, const void* context) {
  std::exception_ptr failure;
  Index failed_part = parts;
  const auto run = [&](Index part) {
    try {
      function(context, part);
    } catch (...) {
#pragma omp critical(residua_part_failed)
      if (part < failed_part) {
        failed_part = part;
        failure = std::current_exception();
      }
    }
  };
  if (parts == 1 || thread_count() == 1) {
    for (Index part = 0; part < parts; ++part) run(part);
  } else if (parts <= thread_count()) {
    // With a fixed part per thread, a kernel finds in the core's cache what the previous kernel
    // left there.
#pragma omp parallel for schedule(static, 1)
    for (Index part = 0; part < parts; ++part) run(part);
  } else {
#pragma omp parallel for schedule(dynamic)
    for (Index part = 0; part < parts; ++part) run(part);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace residua
