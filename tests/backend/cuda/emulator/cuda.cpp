// A block's threads are coroutines, which give way only at barriers. A thread therefore runs as far
// ahead of the others as CUDA allows, and every other block runs its threads backwards, so a
// missing barrier gives a wrong result.
#include "emulator/cuda.h"

#include <ucontext.h>

#include <array>
#include <stdexcept>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace emulator {
namespace {

constexpr unsigned warp_size = 32;
constexpr std::size_t stack_bytes = std::size_t{64} << 10U;

struct Coroutine {
  /// Where it starts, and then where it goes on: ucontext would make system calls at each switch.
  ucontext_t start{};
  std::array<void*, 5> place{};
  bool started = false;
  const void* stack = nullptr;
  std::size_t stack_size = 0;
  bool finished = false;
};

struct Barrier {
  unsigned arrived = 0;
  unsigned openings = 0;
};

struct Block {
  const std::function<void()>* thread = nullptr;
  unsigned threads = 0;
  Barrier whole;
  std::array<Barrier, 32> warps;
  std::array<double, 1024> offered{};
  bool reached_barrier = false;
  bool progressed = false;
  /// Null while a thread runs directly on the scheduler's stack.
  Coroutine* running = nullptr;
};

Block block;
Coroutine scheduler;

void arrive([[maybe_unused]] void* saved) {
#ifdef __SANITIZE_ADDRESS__
  const void* stack = nullptr;
  std::size_t size = 0;
  __sanitizer_finish_switch_fiber(saved, &stack, &size);
  if (block.running != nullptr) {
    scheduler.stack = stack;
    scheduler.stack_size = size;
  }
#endif
}

// Unseen by AddressSanitizer, which would wipe what it knows about the stack.
[[gnu::noinline, gnu::no_sanitize_address]] void jump_to(Coroutine& to) {
  if (to.started) __builtin_longjmp(to.place.data(), 1);
  setcontext(&to.start);
}

[[gnu::noinline, gnu::no_sanitize_address]] void suspend_for(Coroutine& from, Coroutine& to) {
  from.started = true;
  if (__builtin_setjmp(from.place.data()) == 0) jump_to(to);
}

void switch_to(Coroutine& from, Coroutine& to) {
  void* saved = nullptr;
  block.running = &to == &scheduler ? nullptr : &to;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&saved, to.stack, to.stack_size);
#endif
  suspend_for(from, to);
  arrive(saved);
}

/// Runs one thread after another, so that a stack is set up only once.
[[noreturn]] void serve() {
  arrive(nullptr);
  while (true) {
    (*block.thread)();
    block.progressed = true;
    Coroutine& self = *block.running;
    self.finished = true;
    switch_to(self, scheduler);
  }
}

Coroutine& coroutine_for(unsigned thread) {
  static std::array<Coroutine, 1024> coroutines;
  static std::array<std::vector<char>, 1024> stacks;
  Coroutine& coroutine = coroutines.at(thread);
  if (coroutine.stack == nullptr) {
    stacks.at(thread).resize(stack_bytes);
    getcontext(&coroutine.start);
    coroutine.stack = coroutine.start.uc_stack.ss_sp = stacks.at(thread).data();
    coroutine.stack_size = coroutine.start.uc_stack.ss_size = stack_bytes;
    makecontext(&coroutine.start, serve, 0);
  }
  return coroutine;
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  switch_to(scheduler, coroutine_for(thread));
}

void wait_at(Barrier& barrier, unsigned members) {
  if (block.running == nullptr) throw std::logic_error("only some threads reached a barrier");
  block.reached_barrier = block.progressed = true;
  const unsigned openings = barrier.openings;
  if (++barrier.arrived == members) barrier = {0, openings + 1};
  while (barrier.openings == openings) switch_to(*block.running, scheduler);
}

void run_block(bool backwards) {
  const auto numbered = [&](unsigned turn) { return backwards ? block.threads - 1 - turn : turn; };
  for (unsigned thread = 0; thread < block.threads; ++thread)
    coroutine_for(thread).finished = false;
  // Coroutines are slow, and most kernels have no barrier. Thread 0 shows whether this one has.
  block.reached_barrier = false;
  resume(0);
  if (!block.reached_barrier) {
    for (unsigned turn = 0; turn < block.threads; ++turn) {
      threadIdx.x = numbered(turn);
      if (threadIdx.x != 0) (*block.thread)();
    }
    return;
  }
  for (bool waiting = true; waiting;) {
    waiting = block.progressed = false;
    for (unsigned turn = 0; turn < block.threads; ++turn) {
      if (coroutine_for(numbered(turn)).finished) continue;
      resume(numbered(turn));
      waiting = waiting || !coroutine_for(numbered(turn)).finished;
    }
    if (waiting && !block.progressed) throw std::logic_error("only some threads reached a barrier");
  }
}

}  // namespace

void run_grid(Grid grid, unsigned threads, const std::function<void()>& thread) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || std::max(grid.y, grid.z) > 65535 ||
      threads > 1024) {
    throw std::logic_error("a GPU would refuse this grid");
  }
  block.thread = &thread;
  block.threads = threads;
  gridDim = grid;
  for (unsigned line = 0; line < grid.y * grid.z; ++line) {
    blockIdx = {0, line % grid.y, line / grid.y};
    for (; blockIdx.x < grid.x; ++blockIdx.x) run_block((blockIdx.x + line) % 2 == 1);
  }
}

void wait_for_block() { wait_at(block.whole, block.threads); }

double exchange_in_warp(double value, int lane_mask) {
  const unsigned me = threadIdx.x;
  block.offered.at(me) = value;
  wait_at(block.warps.at(me / warp_size), warp_size);
  const double received = block.offered.at(me ^ static_cast<unsigned>(lane_mask));
  wait_at(block.warps.at(me / warp_size), warp_size);
  return received;
}

}  // namespace emulator
