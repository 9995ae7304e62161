#pragma once

#include <array>
#include <future>
#include <map>
#include <set>

#include "backend/cuda/kernel_lowering.h"

namespace residua::cuda {

/// The part of NCCL's C interface that we use, with its enumerations as ints. It is declared here
/// because the library is optional.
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
  int (*join)(Communicator* communicator, int ranks, UniqueId id, int rank);
  int (*all_reduce)(const void* from, void* to, std::size_t count, int type, int operation,
                    Communicator communicator, Stream stream);
  int (*destroy)(Communicator communicator);
  int (*get_async_error)(Communicator communicator, int* status);
  const char* (*last_error)(Communicator communicator);
  int (*abort)(Communicator communicator);
};

/// A second stream beside the back end's own. Both calls can be captured into a graph.
class SideStream {
 public:
  SideStream() = default;
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  virtual ~SideStream() = default;

  /// Returns it, after making it wait for what the main stream has been given so far.
  [[nodiscard]] virtual Stream fork() = 0;
  /// Makes the main stream wait for it. With `timed`, it notes for how long.
  virtual void rejoin(bool timed) = 0;
  /// Makes the host wait for it.
  virtual void drain() = 0;
  /// Of the last timed rejoin(), which must have run.
  [[nodiscard]] virtual double waited_seconds() const = 0;
};

/// Communicators over all ranks, and over groups of them. Their calls all go to one side stream, so
/// they run in the same order everywhere.
class Nccl {
 public:
  /// Collective.
  Nccl(const NcclApi& api, std::unique_ptr<SideStream> side, World& world);
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl();

  /// Binding the launch runs it once, on memory that must not hold anything yet.
  [[nodiscard]] Launch lower(const Graph& graph, const op::StartAllReduce& op);
  [[nodiscard]] Launch lower(const Graph& graph, const op::AwaitAllReduces& op);

  /// NCCL's kernels wait for ever after a fault of the network or of a peer, so whoever waits for
  /// the GPU must keep calling this. On a fault it aborts them, and throws NCCL's reason.
  void check_for_faults();

  [[nodiscard]] std::string version() const;
  [[nodiscard]] const SideStream& side() const { return *side_; }

 private:
  void check(int status, const char* doing) const;
  [[nodiscard]] std::string explain(int status, const char* doing) const;
  void abort_in_background();
  /// Of the ranks that are equal modulo `stride`. The first call with a stride is collective.
  NcclApi::Communicator communicator(int stride);

  World& world_;
  NcclApi api_;
  std::set<std::string> warmed_up_;
  std::unique_ptr<SideStream> side_;
  std::map<int, NcclApi::Communicator> communicators_;
  /// Empty until there has been one.
  std::string fault_;
  std::future<void> aborted_;
};

}  // namespace residua::cuda
