#pragma once

#include <functional>
#include <string>

#include "base/stopwatch.h"

// Showing something again and again until the user has seen enough.
namespace residua {

[[nodiscard]] bool shows_frames_in_place();

/// On a terminal it replaces the last frame, and elsewhere it follows it.
void show_frame(const std::string& lines);

/// Sleeps until `clock` shows `seconds`. False if a signal, or `over`, ended the wait.
bool sleep_until(const Stopwatch& clock, double seconds, const std::function<bool()>& over = {});

}  // namespace residua
