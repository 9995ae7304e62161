#pragma once

#include <array>
#include <string_view>

#include "graph/graph.h"
#include "graph/network.h"

namespace residua {

/// The type in which gradients travel between ranks.
enum class Compression { none, bf16, fp16 };

inline constexpr std::array<std::string_view, 3> compression_names{"none", "bf16", "fp16"};

/// How several batches, on several ranks, make one update. The host weighs each sample by its share
/// of them all, so gradients only need adding up.
struct DataParallel {
  Index ranks = 1;
  /// Of each rank.
  Index batches_per_update = 1;
  /// Batch norm takes its statistics over all ranks' batches.
  bool sync_norm = false;
  Compression compression = Compression::none;
  Index bucket_bytes = Index{16} << 20;
  /// This one's.
  Index rank = 0;

  [[nodiscard]] Index norm_ranks() const { return sync_norm ? ranks : 1; }
};

/// Appends, as the backward pass goes, the operations that complete buffer::gradients: adding
/// earlier batches' and other ranks' to each bucket as soon as its own part is done.
class GradientExchange {
 public:
  GradientExchange(Graph& graph, const Network& network, const DataParallel& parallel);

  /// The operation that writes this variable's gradient has been appended.
  void finished(int variable);
  /// Sends the rest, with the running statistics, and waits for all.
  void complete();

 private:
  void send_up_to(Index end);

  Graph& graph_;
  const Network& network_;
  DataParallel parallel_;
  std::vector<bool> finished_;
  /// The buffer's order is the variables' backwards. This is the first that is not finished.
  int next_;
  Index sent_ = 0;
};

/// For a batch that is not its update's last: sets its gradients aside.
void append_accumulation(Graph& graph, const Network& network);

}  // namespace residua
