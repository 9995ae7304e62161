#pragma once

#include <array>
#include <string_view>

// The persistent buffers: how programs share state with each other and with the host.
namespace residua::buffer {

// Flat, and laid out by Network.
inline constexpr std::string_view parameters = "parameters";
inline constexpr std::string_view gradients = "gradients";
inline constexpr std::string_view velocity = "velocity";
inline constexpr std::string_view statistics = "statistics";

/// Earlier batches' gradients within a step, and gradients in 16 bits on their way between ranks.
inline constexpr std::string_view accumulated = "accumulated";
inline constexpr std::string_view compressed = "compressed";

inline constexpr std::string_view loss_scale = "loss_scale";

/// Those that hold a value for each trained one.
inline constexpr std::array optimizer_state{velocity};
/// All that one step hands to the next.
inline constexpr std::array lasting{parameters, statistics, velocity, loss_scale};

// Written by the host before a step.
inline constexpr std::string_view pixels = "pixels";
inline constexpr std::string_view targets = "targets";
inline constexpr std::string_view sample_weights = "sample_weights";
inline constexpr std::string_view learning_rate = "learning_rate";

// Read by the host after a step.
inline constexpr std::string_view logits = "logits";
inline constexpr std::string_view losses = "losses";

}  // namespace residua::buffer
