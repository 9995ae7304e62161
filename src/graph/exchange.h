// Data parallelism: sums the gradients over a step's micro-batches and over the ranks.
//
// The backward pass fills buffer::gradients from its start (network.h). Whenever the finished part
// has grown by a bucket, that bucket's all-reduce starts, and overlaps the rest of the backward
// pass. A bucket holds only finished gradients, so no kernel writes memory that is being sent.
#pragma once

#include <array>
#include <string_view>

#include "graph/graph.h"
#include "graph/network.h"

namespace residua {

/// The type in which gradients travel between ranks.
enum class Compression { none, bf16, fp16 };

inline constexpr std::array<std::string_view, 3> compression_names{"none", "bf16", "fp16"};

/// Says how several batches, on several ranks, make one update. The host weights each sample by its
/// share of the global batch, so gradients only need adding up.
struct DataParallel {
  Index ranks = 1;
  /// Each rank runs this many micro-batches per update.
  Index batches_per_update = 1;
  /// Batch norm takes its statistics over all ranks' batches.
  bool sync_norm = false;
  Compression compression = Compression::none;
  Index bucket_bytes = Index{16} << 20;
  /// This is the rank of this process.
  Index rank = 0;

  [[nodiscard]] Index norm_ranks() const { return sync_norm ? ranks : 1; }
};

/// Appends, during the backward pass, the operations that add the earlier micro-batches' and the
/// other ranks' gradients to each bucket of buffer::gradients.
class GradientExchange {
 public:
  GradientExchange(Graph& graph, const Network& network, const DataParallel& parallel);

  /// Notes that the operation that writes this variable's gradient has been appended.
  void finished(int variable);
  /// Sends the last bucket, averages the running statistics, and waits for every all-reduce.
  void complete();

 private:
  void send_up_to(Index end);

  Graph& graph_;
  const Network& network_;
  DataParallel parallel_;
  std::vector<bool> finished_;
  /// This is the first variable in the buffer whose gradient is not finished. It counts down, since
  /// the buffer holds the variables in reverse.
  int next_;
  /// The buckets so far cover this many elements.
  Index sent_ = 0;
};

/// Ends a micro-batch that is not its step's last, by adding its gradients to buffer::accumulated.
void append_accumulation(Graph& graph, const Network& network);

}  // namespace residua
