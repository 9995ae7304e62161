// The GPU's memory is unreadable except while the GPU works, so host code that touches it crashes
// as it would on a real one. Each allocation ends at a guard page, and no address is used twice.
#pragma once

#include <cstddef>

#include "rehearsal/controls.h"

namespace rehearsal {

enum class Space { device, pinned };

[[nodiscard]] Index total_device_bytes();
[[nodiscard]] Index free_device_bytes();

/// Null if the device has too little left.
[[nodiscard]] void* allocate(Space space, Index bytes);
void release(Space space, void* start);

/// Whether one live allocation holds all of the bytes.
[[nodiscard]] bool lies_in(Space space, const void* start, Index bytes);

/// Makes the device allocation that holds `address` readable, or all of them, until conceal().
void expose(const void* address);
void expose_all();
void conceal();

}  // namespace rehearsal
