#pragma once

#include "backend/backend.h"

namespace residua {

struct OpenclRequest {
  /// Only an Intel GPU will do.
  bool intel_gpu = false;
  bool deterministic = false;
  int local_rank = 0;
  std::function<void(const std::string&)> warn;
};

/// What libresidua-opencl.so hands over.
struct OpenclModule {
  /// The rest is C++, so it is only used if this is our own version.
  const char* version;
  std::unique_ptr<Backend> (*open)(const OpenclRequest& request);
};

[[nodiscard]] std::unique_ptr<Backend> open_opencl(const OpenclRequest& request);

}  // namespace residua
