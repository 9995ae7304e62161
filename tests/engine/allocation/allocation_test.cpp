// This test is a program of its own, because it replaces the global operator new.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/product.h"
#include "base/parallel.h"
#include "data/loader.h"
#include "engine/engine.h"
#include "models/catalog.h"

namespace {
std::atomic<std::size_t> allocations = 0;
std::atomic<std::size_t> allocated_bytes = 0;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  allocated_bytes += bytes;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace residua {
namespace {

TEST(Step, AllocatesNothingButOnednnsOwnBookkeeping) {
  set_thread_count(2);
  const auto backend = make_cpu_backend();
  const Batch batch = synthetic_batch({4, 64, 64, 3}, 10, 1);
  const Network network(model_named("resnet18").architecture, batch.shape, 10);
  Engine engine(*backend, network, {{Pass::training}, Precision::fp32, batch.shape.n});
  engine.start(Pass::training);

  allocations = 0;
  engine.feed(batch);
  engine.prepare_step(0, 0.1);
  std::ignore = engine.results(Pass::training).loss(batch);
  EXPECT_EQ(allocations, 0U);

  const Program& program = engine.program(Pass::training);
  for (std::size_t i = 0; i < program.kernels.size(); ++i) {
    const std::string& implementation = program.launches[i].implementation;
    allocations = allocated_bytes = 0;
    program.kernels[i]();
    if (implementation.starts_with("residua")) {
      EXPECT_EQ(allocations, 0U) << implementation;
    } else {
      EXPECT_LE(allocated_bytes, 16384U) << implementation;
    }
  }
  for (const char* ours : {"residua winograd", "residua strips"}) {
    EXPECT_EQ(std::ranges::count(program.launches, ours, &Launch::implementation) > 0,
              cpu::has_wide_x86_vectors())
        << ours;
  }
}

}  // namespace
}  // namespace residua
