#pragma once

#include <filesystem>

// Whether a GPU is there, usable or not. No driver is loaded to find out.
namespace residua {

[[nodiscard]] bool nvidia_gpu_present();

/// Leaves out the graphics that are part of a processor, and cards that a scheduler keeps from us.
[[nodiscard]] bool intel_card_present(const std::filesystem::path& root = "/");

}  // namespace residua
