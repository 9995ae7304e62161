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

#include "backend/launch.h"
#include "graph/batch.h"
#include "graph/host_tensor.h"

namespace residua {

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
  /// A GPU's address as sysfs writes it, such as "0000:3b:00.0". It is empty if it is unknown.
  std::string pci_address = {};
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

  /// Queues the copies behind the kernels started so far. Unless Backend::queues_readbacks(),
  /// nothing may write to the ranges until wait() has returned.
  virtual void start() = 0;
  /// Waits for the copies, and returns the ranges' bytes one after another. They stay valid, and
  /// further calls return the same, until the next start().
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
  /// Returns a kernel that copies `bytes` from the host by the fastest way, to time the bus.
  [[nodiscard]] virtual Kernel make_bulk_upload(std::byte* device, Index bytes);
  /// Waits for the kernels started so far, and then copies.
  virtual void download(void* host, const std::byte* device, Index bytes) = 0;
  /// Downloads the pieces and packs them together. This and download() may be called from any
  /// thread, but from only one at a time.
  virtual void download_strided(void* host, const std::byte* device, Strided pieces) = 0;
  /// The back end must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Readback> make_readback(std::vector<DeviceRange> ranges);
  /// Tells whether a Readback copies in order with the kernels, so that it gives the bytes as they
  /// were at start() even if later kernels change them.
  [[nodiscard]] virtual bool queues_readbacks() const { return false; }
  virtual void synchronize() = 0;
  /// Makes this the calling thread's device. It is needed on a thread other than the one that
  /// opened it, and after code that may have chosen another.
  virtual void enter_from_this_thread() const {}
  /// Returns how long ago the device finished the last Readback that was started, or zero if it has
  /// not finished. Only a back end that queues its readbacks can tell.
  [[nodiscard]] virtual double idle_seconds() { return 0; }

  /// Returns an equivalent graph whose operands have the forms that this device's kernels take.
  /// Only such a graph may be lowered.
  [[nodiscard]] virtual Graph adapted(const Graph& graph) const { return graph; }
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
  /// Returns a store that takes up to `budget` bytes, or null if the device cannot crop images. The
  /// back end must outlive it.
  [[nodiscard]] virtual std::unique_ptr<DeviceImageStore> make_image_store(Shape /*batch*/,
                                                                           Index /*budget*/) {
    return nullptr;
  }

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
  /// Returns the time that the training step that was started last, which must have finished,
  /// waited for other ranks on the device. World::waited_seconds() counts the waiting on the host.
  [[nodiscard]] virtual double seconds_waited_for_ranks() const { return 0; }

 protected:
  /// Call this during autotuned()'s `tune` if its result should hold for this run only.
  void keep_choice_out_of_cache() { ++uncached_choices_; }

 private:
  World* world_ = nullptr;
  Index uncached_choices_ = 0;
  std::map<std::string, std::string> choices_;
};

}  // namespace residua
