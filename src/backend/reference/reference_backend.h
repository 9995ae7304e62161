#pragma once

#include <memory>

#include "backend/backend.h"

namespace residua {

/// Returns the back end that all others are checked against. It evaluates reference/definitions.h
/// element by element in double, and rounds only to store. It is slow, and unlike the other back
/// ends it allocates as it runs.
[[nodiscard]] std::unique_ptr<Backend> make_reference_backend();

}  // namespace residua
