#include "graph/exchange.h"

#include "graph/buffers.h"

namespace residua {
namespace {

TensorId slice(Graph& graph, std::string_view buffer, Range elements) {
  return graph.flat(buffer, elements.size(), elements.begin);
}

TensorId send_buffer(Graph& graph, Compression compression, Range elements) {
  if (compression == Compression::none) return slice(graph, buffer::gradients, elements);
  const DType type = compression == Compression::bf16 ? DType::bf16 : DType::f16;
  return graph.persistent(buffer::compressed, vector_shape(elements.size()), type,
                          elements.begin * size_of(type));
}

}  // namespace

GradientExchange::GradientExchange(Graph& graph, const Network& network,
                                   const DataParallel& parallel)
    : graph_(graph),
      network_(network),
      parallel_(parallel),
      finished_(network.variables().size()),
      next_(static_cast<int>(network.variables().size()) - 1) {}

void GradientExchange::finished(int variable) {
  const std::vector<Variable>& variables = network_.variables();
  finished_[variable] = true;
  while (next_ >= 0 && (finished_[next_] || !variables[next_].is_parameter())) --next_;
  if (next_ < 0) return;
  // Every gradient that lies before that of `next_` is finished.
  const Index ready = variables[next_].offset;
  if ((ready - sent_) * size_of(DType::f32) >= parallel_.bucket_bytes) send_up_to(ready);
}

void GradientExchange::complete() {
  const Range all{0, network_.unfrozen_parameter_size()};
  send_up_to(all.end);
  if (parallel_.ranks == 1) return;
  if (!parallel_.sync_norm && network_.unfrozen_statistics_size() > 0) {
    const TensorId statistics =
        slice(graph_, buffer::statistics, {0, network_.unfrozen_statistics_size()});
    graph_.add(op::StartAllReduce{statistics, statistics, /*mean=*/true});
  }
  const TensorId arrived = send_buffer(graph_, parallel_.compression, all);
  graph_.add(op::AwaitAllReduces{arrived});
  if (parallel_.compression != Compression::none) {
    graph_.add(op::Convert{arrived, slice(graph_, buffer::gradients, all)});
  }
}

void GradientExchange::send_up_to(Index end) {
  const Range bucket{sent_, end};
  sent_ = end;
  if (bucket.size() == 0) return;
  const TensorId gradients = slice(graph_, buffer::gradients, bucket);
  if (parallel_.batches_per_update > 1) {
    graph_.add(
        op::Accumulate{gradients, slice(graph_, buffer::accumulated, bucket), /*release=*/true});
  }
  if (parallel_.ranks == 1) return;
  const TensorId sent = send_buffer(graph_, parallel_.compression, bucket);
  if (parallel_.compression != Compression::none) graph_.add(op::Convert{gradients, sent});
  graph_.add(op::StartAllReduce{sent, sent});
}

void append_accumulation(Graph& graph, const Network& network) {
  const Range all{0, network.unfrozen_parameter_size()};
  graph.add(
      op::Accumulate{slice(graph, buffer::gradients, all), slice(graph, buffer::accumulated, all)});
}

}  // namespace residua
