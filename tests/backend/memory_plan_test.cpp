#include "backend/memory_plan.h"

#include <fmt/format.h>

#include <regex>

#include "backend/cpu/cpu_backend.h"
#include "base/parallel.h"
#include "base/random.h"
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

/// Returns the largest arena that lower() needs as its timed choices vary: all ours, all oneDNN's,
/// and random mixtures.
Index largest_arena_over_choices(Backend& backend, const Graph& graph) {
  std::ignore = backend.lower(graph);
  Random random(1, Purpose::checking);
  Index largest = 0;
  for (int trial = 0; trial < 8; ++trial) {
    auto choices = backend.choices();
    for (auto& [question, answer] : choices) {
      const bool ours = trial < 2 ? trial == 0 : random.coin();
      answer = ours ? "ours" : "oneDNN";
    }
    backend.adopt_choices(choices);
    largest = std::max(largest, lay_out_program(graph, backend.lower(graph)).arena_bytes);
  }
  return largest;
}

TEST(MemoryPlan, TheCpusEstimateCoversWhateverTimingChooses) {
  // On one thread, even layers this small are timed.
  set_thread_count(1);
  for (const char* model : {"resnet18", "resnet50"}) {
    const Network network(model_named(model).architecture, {1, 64, 64, 3}, 10);
    for (const Pass pass : {Pass::training, Pass::inference}) {
      SCOPED_TRACE(fmt::format("{}, pass {}", model, static_cast<int>(pass)));
      const auto backend = make_cpu_backend();
      const std::vector<Graph> graphs = build_graphs(network, {{pass}, Precision::fp32, 16});
      const Index estimate = plan_memory(*backend, graphs).arena_bytes;
      EXPECT_TRUE(backend->choices().empty());
      const Index needed = largest_arena_over_choices(*backend, graphs[0]);
      EXPECT_GE(estimate, needed);
      EXPECT_LE(estimate, needed + needed / 4);
    }
  }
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
