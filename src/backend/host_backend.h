#pragma once

#include "backend/backend.h"

namespace residua {

/// The base of back ends that compute in the host's memory, on the caller's threads.
class HostBackend : public Backend {
 public:
  [[nodiscard]] bool shares_host_memory() const override { return true; }
  [[nodiscard]] bool synchronous() const override { return true; }
  [[nodiscard]] Index available_bytes() const override;
  [[nodiscard]] DeviceMemory allocate(Index bytes) override;
  void upload(std::byte* device, const void* host, Index bytes) override;
  void download(void* host, const std::byte* device, Index bytes) override;
  void download_strided(void* host, const std::byte* device, Strided pieces) override;
  void synchronize() override {}
  [[nodiscard]] Kernel seal(std::vector<Kernel> kernels, bool with_collectives) override;

 protected:
  /// Lowers a collective to MPI. Both arguments must outlive the launch.
  [[nodiscard]] Launch lower_collective(const Graph& graph, const Op& operation) const;
};

}  // namespace residua
