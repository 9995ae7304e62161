// How the emulated kernels are started. It names nothing of CUDA's, so it may meet CUDA's headers.
#pragma once

#include <functional>
#include <type_traits>
#include <vector>

namespace emulator {

struct Grid {
  unsigned x = 1, y = 1, z = 1;
};

/// Runs `thread` for every thread of every block. Throws for a grid that a GPU would refuse, and
/// for a barrier that not all of its threads reach.
void run_grid(Grid grid, unsigned threads, const std::function<void()>& thread);

/// What stands for <<< >>>. The emulated GPU runs the grid at once, and the rehearsal queues it.
/// `addresses` has one for each of the kernel's arguments.
void launch(void* stream, Grid grid, unsigned threads, const std::function<void()>& thread,
            const std::vector<const void*>& addresses);

/// Null for an argument that is no pointer.
template <class Argument>
const void* address_in([[maybe_unused]] const Argument& argument) {
  if constexpr (std::is_pointer_v<Argument>) return argument;
  return nullptr;
}

}  // namespace emulator
