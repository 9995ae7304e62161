// The interface between a Graph and a device. A back end works in three stages, which runtime.h
// drives once, before the first step:
//
// 1. lower() chooses a kernel for each operation, or for several that it fuses, as a Launch.
// 2. Once the memory is planned, Launch::bind turns each launch into a Kernel with fixed addresses.
// 3. seal() joins a program's kernels into one, which on an NVIDIA GPU is a CUDA graph.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/batch.h"
#include "graph/graph.h"
#include "graph/host_tensor.h"

namespace residua {

/// The address in device memory of each tensor of a graph.
class Addresses {
 public:
  explicit Addresses(std::vector<std::byte*> tensors, std::vector<Index> gaps = {})
      : tensors_(std::move(tensors)), gaps_(std::move(gaps)) {}

  /// Returns null for an absent operand.
  [[nodiscard]] std::byte* operator[](TensorId id) const {
    return id ? tensors_[id.index] : nullptr;
  }

  template <class T>
  [[nodiscard]] T* as(TensorId id) const {
    return reinterpret_cast<T*>((*this)[id]);
  }

  /// Returns how many elements of other tensors follow each pixel. That is 0 unless the tensor lies
  /// inside a concatenation; see Launch::may_have_gaps.
  [[nodiscard]] Index gap(TensorId id) const { return id && !gaps_.empty() ? gaps_[id.index] : 0; }

 private:
  std::vector<std::byte*> tensors_;
  std::vector<Index> gaps_;
};

/// Starts work on the device, in order after what was started before. It may return before the work
/// is done.
using Kernel = std::function<void()>;

[[nodiscard]] Kernel in_sequence(std::vector<Kernel> kernels);

/// A chosen kernel that has no memory yet.
struct Launch {
  /// The launch computes one operation, or several that it fuses.
  std::vector<Op> ops;
  /// These are the tensors that it reads and writes in memory, without those that only pass between
  /// its fused operations. The memory plan knows nothing else, so it may reuse any that is left
  /// out.
  op::Operands operands;
  /// Scratch lies in the arena, and keeps nothing from one run of the kernel to the next.
  Index scratch_bytes = 0;
  /// This names the chosen kernel in profiles.
  std::string implementation;
  std::function<Kernel(const Addresses& addresses, std::byte* scratch)> bind;
  /// The audit allows this relative error, for a method such as Winograd's that loses more than
  /// rounding explains.
  double tolerance = 0;
  /// The launch starts this many kernels on a GPU. A call into a library counts as one.
  int kernel_count = 1;
  /// This says why the launch will run far below the device's speed. It is empty unless the library
  /// has no better kernel.
  std::string weakness = {};
  /// The kernel heeds Addresses::gap() for these operands. If every launch does so for a part of a
  /// concatenation, the memory plan puts the part in its place there, and it is never copied.
  std::vector<TensorId> may_have_gaps = {};
};

/// Returns the bytes that a launch reads plus those that it writes.
[[nodiscard]] Index operand_bytes(const Graph& graph, const Launch& launch);

class World;

struct DeviceInfo {
  /// This is the back end's name, as --device takes it.
  std::string kind;
  std::string name;
  int threads = 1;
  /// This maps each library's name to its version.
  std::map<std::string, std::string> libraries;
  /// This tells apart a host's devices, which ranks must not share. It is empty for the CPU.
  std::string identity = {};
};

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

using Warn = std::function<void(const std::string&)>;

/// `count` pieces of memory of `width` bytes each, which begin `pitch` bytes apart.
struct Strided {
  Index count, width, pitch;
};

using DeviceRange = std::span<const std::byte>;

/// Copies the same ranges of device memory to the host again and again, with one wait each time.
class Readback {
 public:
  Readback() = default;
  Readback(const Readback&) = delete;
  Readback& operator=(const Readback&) = delete;
  virtual ~Readback() = default;

  /// Queues the copies behind the kernels started so far. Nothing may write to the ranges until
  /// wait() has returned.
  virtual void start() = 0;
  /// Waits for the copies, and returns the ranges' bytes one after another. They stay valid until
  /// the next start().
  [[nodiscard]] virtual const std::byte* wait() = 0;
};

/// A kind of device: its memory, and kernels for the operations in graph/ops.h.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual DeviceInfo info() const = 0;
  [[nodiscard]] virtual bool supports(Precision precision) const = 0;
  /// Returns the fastest mode that is fit for training, which --precision auto takes.
  [[nodiscard]] virtual Precision fastest_precision() const { return Precision::fp32; }

  /// Tells whether the host can use device addresses directly.
  [[nodiscard]] virtual bool shares_host_memory() const = 0;
  /// Tells whether kernels run on the caller's threads, so that no other work can overlap them.
  [[nodiscard]] virtual bool synchronous() const { return false; }
  [[nodiscard]] virtual Index available_bytes() const = 0;
  /// Returns zeroed memory that is aligned to at least 256 bytes.
  [[nodiscard]] virtual DeviceMemory allocate(Index bytes) = 0;
  /// Takes effect in order with the kernels. `host` may be reused at once.
  virtual void upload(std::byte* device, const void* host, Index bytes) = 0;
  /// Waits for the kernels started so far, and then copies.
  virtual void download(void* host, const std::byte* device, Index bytes) = 0;
  /// Downloads the pieces and packs them together. This and download() may be called from any
  /// thread, but from only one at a time.
  virtual void download_strided(void* host, const std::byte* device, Strided pieces) = 0;
  /// The back end must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Readback> make_readback(std::vector<DeviceRange> ranges);
  virtual void synchronize() = 0;
  /// Returns how long ago the device finished the last Readback that was started, or zero if it has
  /// not finished or cannot tell.
  [[nodiscard]] virtual double idle_seconds() { return 0; }

  /// Chooses kernels. The launches may refer to `graph`, which must outlive them.
  [[nodiscard]] virtual std::vector<Launch> lower(const Graph& graph) = 0;
  /// Returns launches that keep at least as many bytes alive as any that lower() may choose, to
  /// tell whether a batch fits. It allocates and times nothing, and the launches cannot be bound.
  [[nodiscard]] virtual std::vector<Launch> lower_for_sizing(const Graph& graph) {
    return lower(graph);
  }
  /// Joins a program's kernels into one, to be replayed at every step. For a program
  /// `with_collectives`, every rank must call it.
  [[nodiscard]] virtual Kernel seal(std::vector<Kernel> kernels, bool with_collectives) = 0;

  /// Throws a usage error unless the device can decode JPEGs. The back end must outlive the
  /// decoder.
  [[nodiscard]] virtual std::unique_ptr<DeviceDecoder> make_decoder(Shape batch);

  /// Returns false if solve() needs a library that is not installed.
  [[nodiscard]] virtual bool can_solve() const { return true; }
  /// By default each problem is solved by one thread of the host, so that no result depends on the
  /// number of threads.
  virtual void solve(std::span<SymmetricProblem> problems);

  /// Returns the autotuner's choices so far. A checkpoint saves them, so that a resumed run uses
  /// the same kernels and so rounds alike. A choice holds only for the same device and versions.
  [[nodiscard]] const std::map<std::string, std::string>& choices() const { return choices_; }
  void adopt_choices(const std::map<std::string, std::string>& choices) { choices_ = choices; }
  /// Returns the kernel for `problem`: from choices(), else from the cache on disk for this device
  /// and these libraries, else by calling `tune`.
  [[nodiscard]] std::string autotuned(const std::string& problem,
                                      const std::function<std::string()>& tune);

  /// Collectives that are lowered from now on span `world`, which must outlive the back end.
  void connect(World& world) { world_ = &world; }
  [[nodiscard]] World& world() const;
  /// Returns the time that the last finished training step waited for other ranks on the device.
  /// World::waited_seconds() counts the waiting on the host.
  [[nodiscard]] virtual double seconds_waited_for_ranks() const { return 0; }

 protected:
  /// Call this during autotuned()'s `tune` if its result should hold for this run only.
  void keep_choice_out_of_cache() { ++uncached_choices_; }

 private:
  World* world_ = nullptr;
  Index uncached_choices_ = 0;
  std::map<std::string, std::string> choices_;
};

/// Returns a launch of one of our own kernels, with `ops` and `operands` still empty.
[[nodiscard]] Launch own_launch(decltype(Launch::bind) bind, Index scratch_bytes = 0);
/// Returns `launch` with `ops` and `operands` filled in from one operation.
[[nodiscard]] Launch with_operation(const Op& operation, Launch launch);
/// Returns one line for profiles and failed checks. Launches that do the same work get the same
/// line.
[[nodiscard]] std::string describe(const Graph& graph, const Launch& launch);

/// Lowers each operation by itself. `lower_one` need not fill in `ops` and `operands`.
[[nodiscard]] std::vector<Launch> lower_each(const Graph& graph,
                                             const std::function<Launch(const Op&)>& lower_one);

}  // namespace residua
