#include "bench/profile.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "bench/statistics.h"
#include "graph/describe.h"

namespace residua {

std::vector<ProfileRow> profile_program(Backend& backend, const Program& program, Index steps) {
  std::vector<std::vector<double>> samples(program.kernels.size(), std::vector<double>(steps));
  for (Index step = 0; step < steps; ++step) {
    backend.synchronize();
    Stopwatch clock;
    for (std::size_t i = 0; i < program.kernels.size(); ++i) {
      program.kernels[i]();
      backend.synchronize();
      samples[i][step] = clock.lap();
    }
  }

  const Graph& graph = *program.graph;
  std::vector<ProfileRow> rows;
  for (std::size_t i = 0; i < program.launches.size(); ++i) {
    const Launch& launch = program.launches[i];
    const std::string name = describe(graph, launch);
    auto row = std::ranges::find(rows, name, &ProfileRow::operation);
    if (row == rows.end()) row = rows.insert(row, {name, launch.implementation});
    ++row->calls;
    row->seconds += quantile(samples[i], 0.5);
    for (const Op& operation : launch.ops) row->flops += flops_of(graph, operation);
    row->bytes += static_cast<double>(operand_bytes(graph, launch));
  }
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

}  // namespace residua
