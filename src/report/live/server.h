#pragma once

#include <functional>
#include <memory>

#include "base/json_fwd.h"
#include "report/live/endpoint.h"

namespace residua {

/// Serves the page, /api/status and /metrics. Whatever clients do, it takes a bounded share of the
/// process's time, threads and descriptors.
class LiveServer {
 public:
  /// Throws a usage error if the port cannot be had. `status` is called from the server's threads.
  LiveServer(Endpoint endpoint, std::function<Json()> status);
  LiveServer(const LiveServer&) = delete;
  LiveServer& operator=(const LiveServer&) = delete;
  ~LiveServer();

  /// Returns the endpoint with the port that was bound, even if port 0 was asked for.
  [[nodiscard]] const Endpoint& endpoint() const;

 private:
  class Site;

  std::unique_ptr<Site> site_;
};

}  // namespace residua
