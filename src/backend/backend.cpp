#include "backend/backend.h"

#include "base/cache.h"
#include "base/error.h"
#include "base/version.h"
#include "comm/world.h"

namespace residua {
namespace {

/// The default Readback queues nothing and downloads in wait(). That suits devices on which a
/// download costs little more than the wait for the step.
class DownloadingReadback final : public Readback {
 public:
  DownloadingReadback(Backend& backend, std::vector<DeviceRange> ranges)
      : backend_(backend), ranges_(std::move(ranges)) {
    for (const DeviceRange range : ranges_) bytes_.resize(bytes_.size() + range.size());
  }

  void start() override { downloaded_ = false; }

  [[nodiscard]] const std::byte* wait() override {
    if (std::exchange(downloaded_, true)) return bytes_.data();
    std::byte* next = bytes_.data();
    for (const DeviceRange range : ranges_) {
      backend_.download(next, range.data(), std::ssize(range));
      next += range.size();
    }
    return bytes_.data();
  }

 private:
  Backend& backend_;
  std::vector<DeviceRange> ranges_;
  std::vector<std::byte> bytes_;
  bool downloaded_ = false;
};

}  // namespace

Kernel Backend::make_bulk_upload(std::byte* device, Index bytes) {
  return [this, device, bytes, host = std::make_shared<std::vector<std::byte>>(bytes)] {
    upload(device, host->data(), bytes);
  };
}

std::unique_ptr<Readback> Backend::make_readback(std::vector<DeviceRange> ranges) {
  return std::make_unique<DownloadingReadback>(*this, std::move(ranges));
}

World& Backend::world() const { return world_ != nullptr ? *world_ : World::alone(); }

std::unique_ptr<DeviceDecoder> Backend::make_decoder(Shape /*batch*/) {
  fail_usage(for_option("decode", "gpu"), "needs an NVIDIA GPU, but the device is {}.", info().kind,
             Remedy("Use --decode cpu."));
}

std::string Backend::autotuned(const std::string& problem,
                               const std::function<std::string()>& tune) {
  const DeviceInfo device = info();
  std::string key = fmt::format("Residua {} on {}", program_version(), device.name);
  for (const auto& [library, version] : device.libraries)
    if (library != "NCCL") key += fmt::format(", {} {}", library, version);
  key += ": " + problem;
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;

  std::optional<std::string> choice = read_cached("kernels", key);
  if (!choice) {
    const Index uncached_before = uncached_choices_;
    choice = tune();
    if (uncached_choices_ == uncached_before) write_cached("kernels", key, {*choice});
  }
  return choices_[key] = *choice;
}

}  // namespace residua
