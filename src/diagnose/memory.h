// Tests a device's memory, and times it and the bus that leads to it.
#pragma once

#include "backend/backend.h"

namespace residua {

/// Fills that much of the device's memory with random bits and then with their complement, so that
/// every bit holds both values. Returns the number of bytes that came back wrong.
[[nodiscard]] Index count_memory_errors(Backend& backend, Index bytes);

// Each of these returns several samples in bytes a second, on buffers of `bytes`.
/// Times a kernel that reads two buffers and writes one.
[[nodiscard]] std::vector<double> time_memory(Backend& backend, Index bytes);
[[nodiscard]] std::vector<double> time_uploads(Backend& backend, Index bytes);

inline constexpr int bandwidth_samples = 10;

}  // namespace residua
