#pragma once

#include <functional>
#include <memory>

#include "base/json.h"
#include "report/live/endpoint.h"

namespace residua {

/// Serves the page, /api/status and /metrics. Whatever clients do, it takes a bounded share of the
/// process's time, threads and descriptors.
class LiveServer {
 public:
  /// A port that is taken is an error. `status` is called from the server's threads.
  LiveServer(Endpoint endpoint, std::function<Json()> status);
  LiveServer(const LiveServer&) = delete;
  LiveServer& operator=(const LiveServer&) = delete;
  ~LiveServer();

  /// With the port that it got.
  [[nodiscard]] const Endpoint& endpoint() const;

 private:
  class Site;

  std::unique_ptr<Site> site_;
};

}  // namespace residua
