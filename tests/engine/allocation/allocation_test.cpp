// A program of its own, because it replaces the global operator new.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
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
    const bool ours = program.launches[i].implementation == "residua";
    allocated_bytes = 0;
    program.kernels[i]();
    EXPECT_LE(allocated_bytes, ours ? 0U : 16384U) << program.launches[i].implementation;
  }
}

}  // namespace
}  // namespace residua
