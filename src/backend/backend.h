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

/// Where a graph's tensors lie in device memory, by index.
class Addresses {
 public:
  explicit Addresses(std::vector<std::byte*> tensors) : tensors_(std::move(tensors)) {}

  /// Null for an absent operand.
  [[nodiscard]] std::byte* operator[](TensorId id) const {
    return id ? tensors_[id.index] : nullptr;
  }

  template <class T>
  [[nodiscard]] T* as(TensorId id) const {
    return reinterpret_cast<T*>((*this)[id]);
  }

 private:
  std::vector<std::byte*> tensors_;
};

/// Starts work on the device, in order after what was started before. It may return early.
using Kernel = std::function<void()>;

[[nodiscard]] Kernel in_sequence(std::vector<Kernel> kernels);

/// One unit of work, before it has memory.
struct Launch {
  /// What it computes: one operation, or several that it fuses.
  std::vector<Op> ops;
  /// What it touches in memory, which leaves out the values that it only passes along.
  op::Operands operands;
  Index scratch_bytes = 0;
  /// Which kernel was chosen, for profiles.
  std::string implementation;
  std::function<Kernel(const Addresses& addresses, std::byte* scratch)> bind;
  /// The error that its method allows itself, if that is more than rounding explains.
  double tolerance = 0;
  /// How many kernels it starts on a GPU. A call into a library counts as one.
  int kernel_count = 1;
  /// Why it will run far below the device's speed. Empty unless the library has nothing better.
  std::string weakness = {};
};

/// The bytes of all that it reads and writes, each tensor counted once for each.
[[nodiscard]] Index operand_bytes(const Graph& graph, const Launch& launch);

class World;

struct DeviceInfo {
  /// As given to --device.
  std::string kind;
  std::string name;
  int threads = 1;
  /// Library names with their versions.
  std::map<std::string, std::string> libraries;
  /// Tells apart a host's devices, which ranks must not share. Empty for the host's processors.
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
  /// The ranges' bytes, one after another. They stay valid until the next start().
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
  /// What --precision auto takes: the fastest mode that is fit for training.
  [[nodiscard]] virtual Precision fastest_precision() const { return Precision::fp32; }

  /// Whether the host can use device addresses directly.
  [[nodiscard]] virtual bool shares_host_memory() const = 0;
  /// Whether kernels run on the caller's threads, so that nothing else can meanwhile.
  [[nodiscard]] virtual bool synchronous() const { return false; }
  [[nodiscard]] virtual Index available_bytes() const = 0;
  /// Zeroed, and aligned to at least 256 bytes.
  [[nodiscard]] virtual DeviceMemory allocate(Index bytes) = 0;
  /// Takes effect in order with the kernels. `host` may be reused at once.
  virtual void upload(std::byte* device, const void* host, Index bytes) = 0;
  /// Waits for the kernels started so far.
  virtual void download(void* host, const std::byte* device, Index bytes) = 0;
  /// As download(), and packs the pieces. Either may be called from any one thread at a time.
  virtual void download_strided(void* host, const std::byte* device, Strided pieces) = 0;
  /// The back end must outlive it.
  [[nodiscard]] virtual std::unique_ptr<Readback> make_readback(std::vector<DeviceRange> ranges);
  virtual void synchronize() = 0;
  /// How long ago the device finished the last Readback that was started. Zero if it has not yet,
  /// or cannot tell.
  [[nodiscard]] virtual double idle_seconds() { return 0; }

  /// Chooses kernels. The launches may refer to `graph`, which must outlive them.
  [[nodiscard]] virtual std::vector<Launch> lower(const Graph& graph) = 0;
  /// Launches that need at least as much memory as lower()'s, found without taking any. They cannot
  /// be bound.
  [[nodiscard]] virtual std::vector<Launch> lower_for_sizing(const Graph& graph) {
    return lower(graph);
  }
  /// Makes one kernel of a whole program's, to be replayed at every step. For a program
  /// `with_collectives`, every rank must call it.
  [[nodiscard]] virtual Kernel seal(std::vector<Kernel> kernels, bool with_collectives) = 0;

  /// A usage error unless the device can decode JPEGs. The back end must outlive the decoder.
  [[nodiscard]] virtual std::unique_ptr<DeviceDecoder> make_decoder(Shape batch);

  /// False if solve() needs a library that is not installed.
  [[nodiscard]] virtual bool can_solve() const { return true; }
  /// By default each problem is solved by one thread of the host, so that no result depends on the
  /// number of threads.
  virtual void solve(std::span<SymmetricProblem> problems);

  /// The kernels that it chose by timing, so that a resumed run can make the same choices.
  [[nodiscard]] const std::map<std::string, std::string>& choices() const { return answers_; }
  void adopt_choices(const std::map<std::string, std::string>& choices) { answers_ = choices; }
  /// Such a choice, which is cached for this device and these libraries.
  [[nodiscard]] std::string autotuned(const std::string& question,
                                      const std::function<std::string()>& decide);

  /// Collectives that are lowered from now on span `world`, which must outlive the back end.
  void connect(World& world) { world_ = &world; }
  [[nodiscard]] World& world() const;
  /// In the last training step, which has ended, on the device rather than in World::wait().
  [[nodiscard]] virtual double seconds_waited_for_ranks() const { return 0; }

 protected:
  /// The choice that is being made holds for this run only.
  void keep_choice_out_of_cache() { ++uncached_choices_; }

 private:
  World* world_ = nullptr;
  Index uncached_choices_ = 0;
  std::map<std::string, std::string> answers_;
};

/// A launch of one of our own kernels, still without its operation.
[[nodiscard]] Launch own_launch(decltype(Launch::bind) bind, Index scratch_bytes = 0);
/// Fills in a launch's one operation and its operands.
[[nodiscard]] Launch carrying_out(const Op& operation, Launch launch);
/// Launches that do the same work get the same line.
[[nodiscard]] std::string describe(const Graph& graph, const Launch& launch);

/// A launch for each operation, from `lower_one`, which need not fill in `ops` and `operands`.
[[nodiscard]] std::vector<Launch> lower_each(const Graph& graph,
                                             const std::function<Launch(const Op&)>& lower_one);

}  // namespace residua
