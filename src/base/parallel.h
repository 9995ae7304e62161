#pragma once

#include <algorithm>

#include "base/index.h"

namespace residua {

/// Sizes the one pool that kernels, oneDNN and the loader share.
void set_thread_count(int threads);
[[nodiscard]] int thread_count();

namespace detail {
using PartFunction = void (*)(const void* context, Index part);
void run_parts(Index parts, PartFunction function, const void* context);
}  // namespace detail

/// Calls `work(part)` for each part in [0, parts) on the pool. Allocates nothing. If parts throw,
/// the exception of the lowest part is rethrown once all have ended.
template <class Work>
void parallel_parts(Index parts, const Work& work) {
  detail::run_parts(
      parts, [](const void* context, Index part) { (*static_cast<const Work*>(context))(part); },
      &work);
}

/// Calls `work(Range)` on one piece of [0, count) per thread.
template <class Work>
void parallel_for(Index count, const Work& work) {
  const Index parts = std::min<Index>(count, thread_count());
  parallel_parts(parts, [&](Index part) { work(share_of(count, part, parts)); });
}

}  // namespace residua
