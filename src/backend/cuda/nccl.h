// All-reduces between GPUs, through NCCL. They run on a side stream, so that they overlap with the
// backward pass. Every communicator uses that one stream: the calls then run in the same order on
// all ranks, which NCCL needs to avoid a deadlock.
#pragma once

#include <array>
#include <future>
#include <map>
#include <set>

#include "backend/cuda/kernel_lowering.h"

namespace residua::cuda {

/// The part of NCCL's C interface that we use, with its enumerations as ints. It is declared by
/// hand because this folder and its tests build without CUDA; nvidia/libraries.cpp checks the
/// constants against nccl.h.
struct NcclApi {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  using Communicator = void*;

  static constexpr int in_progress = 7;
  static constexpr int sum = 0, mean = 4;
  static constexpr int f16 = 6, f32 = 7, f64 = 8, bf16 = 9;

  int (*get_version)(int* version);
  const char* (*error_text)(int status);
  int (*get_unique_id)(UniqueId* id);
  int (*init_rank)(Communicator* communicator, int ranks, UniqueId id, int rank);
  int (*all_reduce)(const void* from, void* to, std::size_t count, int type, int operation,
                    Communicator communicator, Stream stream);
  int (*destroy)(Communicator communicator);
  int (*get_async_error)(Communicator communicator, int* status);
  const char* (*last_error)(Communicator communicator);
  int (*abort)(Communicator communicator);
};

/// A second stream beside the back end's main one. fork() and rejoin() can be captured in a graph.
class SideStream {
 public:
  SideStream() = default;
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  virtual ~SideStream() = default;

  /// Makes the side stream wait for the main stream's work so far, and returns the side stream.
  [[nodiscard]] virtual Stream fork() = 0;
  /// Makes the main stream wait for the side stream. With `timed`, the wait is measured.
  virtual void rejoin(bool timed) = 0;
  /// Makes the host wait for the side stream.
  virtual void drain() = 0;
  /// Returns the length of the last timed rejoin(), which must have run.
  [[nodiscard]] virtual double waited_seconds() const = 0;
};

/// Holds the communicators over all ranks and over groups of them.
class Nccl {
 public:
  /// The constructor is collective.
  Nccl(const NcclApi& api, std::unique_ptr<SideStream> side, World& world);
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl();

  /// Binding the launch may run the all-reduce once, so its tensors must not hold data yet.
  [[nodiscard]] Launch lower(const Graph& graph, const op::StartAllReduce& op);
  [[nodiscard]] Launch lower(const Graph& graph, const op::AwaitAllReduces& op);

  /// NCCL's kernels wait for ever after a fault of the network or of a peer, so whoever waits for
  /// the GPU must keep calling this. On a fault it aborts them and throws NCCL's reason.
  void check_for_faults();

  [[nodiscard]] std::string version() const;
  [[nodiscard]] const SideStream& side() const { return *side_; }

 private:
  void check(int status, const char* doing) const;
  [[nodiscard]] std::string explain(int status, const char* doing) const;
  void abort_in_background();
  /// Returns the communicator of the ranks that equal this one modulo `stride`. The first call with
  /// a given stride is collective.
  NcclApi::Communicator communicator(int stride);

  World& world_;
  NcclApi api_;
  std::set<std::string> warmed_up_;
  std::unique_ptr<SideStream> side_;
  std::map<int, NcclApi::Communicator> communicators_;
  /// This is the message of the first fault, and is empty before that.
  std::string fault_;
  std::future<void> aborted_;
};

}  // namespace residua::cuda
