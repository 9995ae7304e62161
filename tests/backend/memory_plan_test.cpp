#include "backend/memory_plan.h"

#include <regex>

#include "backend/cpu/cpu_backend.h"
#include "base/parallel.h"
#include "engine/programs.h"
#include "models/catalog.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Network resnet50() { return {model_named("resnet50").architecture, {1, 224, 224, 3}, 1000}; }

double arena_values_per_image(Pass pass) {
  const auto graphs = build_graphs(resnet50(), {{pass}, Precision::fp32, 8});
  const auto unfused = lower_each(graphs[0], [](const Op&) { return Launch{}; });
  return static_cast<double>(lay_out_program(graphs[0], unfused).arena_bytes) / (8 * 4);
}

// The backward pass needs the convolutions' 11.1 million outputs and 9.7 million inputs.
TEST(MemoryPlan, TrainingKeepsLittleMoreThanTheBackwardPassReads) {
  EXPECT_LT(arena_values_per_image(Pass::training), 1.05 * (11.11e6 + 9.66e6));
}

TEST(MemoryPlan, InferenceNeedsRoomForThreeActivations) {
  EXPECT_LE(arena_values_per_image(Pass::inference), 3 * 56 * 56 * 256);
}

// A batch is refused at once if even that estimate does not fit.
TEST(MemoryPlan, TheLeastMemoryIsNoMoreThanTheCpuTakes) {
  const auto backend = make_cpu_backend();
  for (const char* model :
       {"resnet50", "densenet121", "efficientnet_b0", "convnext_atto", "googlenet"}) {
    const Network network(model_named(model).architecture, {1, 224, 224, 3}, 10);
    const auto graphs = build_graphs(network, {{Pass::training}, Precision::fp32, 16});
    EXPECT_LE(plan_least_memory(graphs).arena_bytes, plan_memory(*backend, graphs).arena_bytes)
        << model;
  }
}

TEST(MemoryPlan, ManyThreadsNeedLittleMoreThanOne) {
  const auto graphs = build_graphs(resnet50(), {{Pass::training}, Precision::fp32, 32});
  const auto arena_on = [&](int threads) {
    set_thread_count(threads);
    return plan_memory(*make_cpu_backend(), graphs).arena_bytes;
  };
  const Index on_many = arena_on(128);
  EXPECT_LT(on_many, arena_on(1) * 5 / 4);
}

TEST(MemoryPlan, ARefusalNamesTheLargestBatchThatFits) {
  const auto backend = make_cpu_backend();
  const Network network = resnet50();
  const auto check = [&](Index batch_size) {
    check_fits(*backend, network, {{Pass::training}, Precision::fp32, batch_size}, Index{2} << 30);
  };
  const std::string message = error_from(ErrorKind::usage, [&] { check(1 << 20); });
  std::smatch match;
  ASSERT_TRUE(std::regex_search(message, match, std::regex("fits is ([0-9]+)"))) << message;
  const Index largest = std::stoi(match[1]);
  EXPECT_NO_THROW(check(largest));
  EXPECT_THROW(check(largest + 2), Error);
}

}  // namespace
}  // namespace residua::testing
