// The checks must catch a wrong kernel, or their verdict is worth nothing.
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/host_backend.h"
#include "bench/benchmark.h"
#include "report/json.h"
#include "support/helpers.h"
#include "train/setup.h"
#include "verify/verify.h"

namespace residua::testing {
namespace {

using Fault = std::function<void(float* output, Index count)>;

TensorId stored_data_gradient(const Launch& launch) {
  for (const Op& operation : launch.ops) {
    const auto* conv = std::get_if<op::Convolution>(&operation);
    if (conv != nullptr && conv->direction == op::ConvDirection::data_gradient &&
        std::ranges::count(launch.operands.writes, conv->x) > 0)
      return conv->x;
  }
  return {};
}

/// The CPU back end, with a fault after each convolution's data gradient.
class FaultyBackend final : public HostBackend {
 public:
  explicit FaultyBackend(Fault fault) : fault_(std::move(fault)) {}

  [[nodiscard]] DeviceInfo info() const override { return sound_->info(); }
  [[nodiscard]] bool supports(Precision /*precision*/) const override { return true; }

  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    std::vector<Launch> launches = sound_->lower(graph);
    for (Launch& launch : launches) {
      const TensorId dx = stored_data_gradient(launch);
      if (!dx) continue;
      launch.bind = [this, bind = launch.bind, dx, count = graph[dx].shape.elements()](
                        const Addresses& at, std::byte* scratch) -> Kernel {
        return [this, count, kernel = bind(at, scratch), output = at.as<float>(dx)] {
          kernel();
          fault_(output, count);
        };
      };
    }
    return launches;
  }

 private:
  std::unique_ptr<Backend> sound_ = make_cpu_backend();
  Fault fault_;
};

Verdict operations_verdict(const Fault& fault) {
  FaultyBackend backend(fault);
  return verdict_of(verify_operations(backend, Precision::fp32));
}

void one_percent_high(float* output, Index count) {
  for (Index i = 0; i < count; ++i) output[i] *= 1.01F;
}

TEST(Verify, CatchesOneWrongElementNanAndOverruns) {
  EXPECT_EQ(operations_verdict([](float*, Index) {}), Verdict::pass);
  EXPECT_EQ(operations_verdict([](float* out, Index count) { out[count / 2] += 0.01F; }),
            Verdict::fail);
  EXPECT_EQ(operations_verdict([](float* out, Index) { out[1] = NAN; }), Verdict::fail);
  EXPECT_EQ(operations_verdict([](float* out, Index count) { out[count] = 0; }), Verdict::fail);
}

TEST(Verify, TheWholeStepCatchesAWrongGradient) {
  FaultyBackend backend(one_percent_high);
  EXPECT_EQ(verdict_of(verify_whole_step(backend, Precision::fp32)), Verdict::fail);
}

TEST(Bench, AFaultThatOnlyLargeTensorsShowVoidsTheScore) {
  RunSetup setup =
      set_up_run(request_for(Command::bench, "model resnet20 batch-size 4 steps 1 device cpu"),
                 [](const Event&) {});
  setup.device.backend = std::make_unique<FaultyBackend>([](float* output, Index count) {
    if (count > 50000) one_percent_high(output, count);
  });
  const BenchOutcome outcome = run_benchmark(setup);
  EXPECT_EQ(outcome.verdict, Verdict::fail);
  EXPECT_THAT(bench_json(outcome), HasSubstr("\"images_per_second\": null"));
}

TEST(Bench, QuantilesInterpolate) {
  EXPECT_EQ(quantile({4, 1, 2, 3}, 0.5), 2.5);
  EXPECT_EQ(quantile({4, 1, 2, 3}, 1), 4);
  EXPECT_EQ(quantile({7}, 0.25), 7);
}

}  // namespace
}  // namespace residua::testing
