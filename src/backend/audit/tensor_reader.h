// A real step's tensors take tens of gigabytes, and a sampled audit reads a thousandth of them. So
// from a separate device, only the pieces that the reference asks for are downloaded.
#pragma once

#include <map>
#include <mutex>

#include "backend/reference/definitions.h"
#include "backend/runtime.h"

namespace residua {

/// Lets the reference read a program's tensors, from any number of threads. A tensor must not
/// change on the device while the reader is in use, unless it was copied first.
class TensorReader {
 public:
  /// Says how the next reads will be spread, which decides the shape of the downloaded pieces.
  enum class Access {
    /// The reads take a few neighbouring elements here and there.
    scattered,
    /// The reads take a few channels of every pixel.
    by_channel,
  };

  /// Without `sampling`, the reader downloads every tensor whole.
  TensorReader(Backend& backend, const Program& program, bool sampling);
  TensorReader(const TensorReader&) = delete;
  TensorReader& operator=(const TensorReader&) = delete;
  ~TensorReader();

  /// The result is valid for as long as the reader lives.
  [[nodiscard]] reference::Source locate(TensorId id);
  /// Takes a snapshot of the tensor, which all later reads use.
  const void* copy(TensorId id);
  void set_access(Access access) { access_ = access; }
  /// Tells whether reading more channels means downloading more.
  [[nodiscard]] bool downloads_pieces() const {
    return sampling_ && !backend_.shares_host_memory();
  }

 private:
  class Pieces;

  Backend& backend_;
  const Program& program_;
  bool sampling_;
  Access access_ = Access::scattered;
  std::mutex downloading_;
  std::map<TensorId, std::vector<std::byte>> copies_;
  std::map<TensorId, std::unique_ptr<Pieces>> pieces_;
};

}  // namespace residua
