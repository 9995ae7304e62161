#include "bench/allreduce.h"

#include <cmath>
#include <utility>

#include "backend/runtime.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "bench/statistics.h"
#include "comm/timeline.h"
#include "engine/device.h"
#include "engine/rank_figures.h"
#include "telemetry/health.h"

namespace residua {
namespace {

constexpr std::string_view message = "message";

Graph graph_for(Index count, bool mean) {
  Graph graph(Precision::fp32);
  const TensorId values = graph.persistent(message, vector_shape(count), DType::f32);
  graph.add(op::StartAllReduce{values, values, mean});
  graph.add(op::AwaitAllReduces{values});
  return graph;
}

void run_once(Runtime& runtime) {
  runtime.program(0).replay();
  const ActivityScope waiting(runtime.backend().world(), Activity::waiting);
  runtime.backend().synchronize();
}

/// Runs one all-reduce and counts its wrong elements. The terms are small whole numbers, so every
/// sum is exact.
double count_errors(Runtime& runtime, Index count) {
  const World& world = runtime.backend().world();
  const auto term = [](Index rank, Index i) {
    return static_cast<float>((rank % 7 + 1) * (i % 13 + 1));
  };
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) values[i] = term(world.rank(), i);
  runtime.upload(message, 0, values.data(), count * size_of(DType::f32));
  run_once(runtime);
  runtime.download(message, 0, values.data(), count * size_of(DType::f32));
  float first_sum = 0;
  for (Index rank = 0; rank < world.size(); ++rank) first_sum += term(rank, 0);
  double errors = 0;
  for (Index i = 0; i < count; ++i) {
    errors += std::exchange(values[i], 0) == first_sum * term(0, i) ? 0 : 1;
  }
  // The timed runs get zeros, which stay finite however often they are added up.
  runtime.upload(message, 0, values.data(), count * size_of(DType::f32));
  return errors;
}

}  // namespace

AllReduceTiming time_message(Backend& backend, Index count, Index repeats) {
  World& world = backend.world();
  // One rank takes the mean, because NCCL would launch nothing for a sum.
  Runtime runtime(backend, {graph_for(count, /*mean=*/world.size() == 1)});
  AllReduceTiming timing{.bytes = count * size_of(DType::f32),
                         .wrong_sums = count_errors(runtime, count)};
  std::vector<double> seconds(repeats);
  for (double& sample : seconds) {
    const Stopwatch clock;
    run_once(runtime);
    sample = clock.seconds();
  }
  timing.samples = slowest_of_ranks(world, seconds);
  timing.seconds = quantile(timing.samples, 0.5);
  const double bus_factor = 2.0 * (world.size() - 1) / world.size();
  timing.bus_bandwidth = static_cast<double>(timing.bytes) * bus_factor / timing.seconds;
  return timing;
}

AllReduceOutcome time_all_reduce(const Request& request, World& world, const EventSink& sink) {
  const RankDevice device = open_rank_device(request, world, sink);
  if (request.has("trace")) start_timeline(world);
  AllReduceOutcome outcome{device.info(), device.placements, world.size()};
  for (Index count = 1; count <= Index{64} << 20; count *= 4) {
    const Index bytes = count * size_of(DType::f32);
    const Index repeats = request.has("steps")
                              ? settings_of(request).length.steps
                              : std::clamp<Index>((Index{256} << 20) / bytes, 5, 20);
    outcome.timings.push_back(time_message(*device.backend, count, repeats));
    outcome.checks.push_back(
        {"wrong sums in " + format_bytes(bytes), outcome.timings.back().wrong_sums});
  }
  if (std::ssize(world.neighbours()) < world.size() && device.backend->synchronous()) {
    const std::string slow =
        tcp_speed_warning(outcome.timings.back().bus_bandwidth, read_host_health());
    if (!slow.empty()) sink(event::Warning{slow + "."});
  }
  outcome.device = device.info();
  outcome.checks = with_other_ranks_failures(world, std::move(outcome.checks));
  return outcome;
}

}  // namespace residua
