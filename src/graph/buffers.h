#pragma once

#include <array>
#include <string_view>

// The persistent buffers: how programs share state with each other and with the host.
namespace residua::buffer {

// Flat, and laid out by Network.
inline constexpr std::string_view parameters = "parameters";
inline constexpr std::string_view gradients = "gradients";
inline constexpr std::string_view velocity = "velocity";
inline constexpr std::string_view squares = "squares";
inline constexpr std::string_view preconditioned = "preconditioned";
inline constexpr std::string_view statistics = "statistics";
inline constexpr std::string_view average_parameters = "average_parameters";
inline constexpr std::string_view average_statistics = "average_statistics";

/// Earlier batches' gradients within a step, and gradients in 16 bits on their way between ranks.
inline constexpr std::string_view accumulated = "accumulated";
inline constexpr std::string_view compressed = "compressed";

inline constexpr std::string_view loss_scale = "loss_scale";

/// The steps that Adam has taken.
inline constexpr std::string_view updates = "updates";

/// Those that hold a value for each one that learns.
inline constexpr std::array optimizer_state{velocity, squares};

// Written by the host once.
inline constexpr std::string_view segments = "segments";

// Written by the host before a step.
inline constexpr std::string_view pixels = "pixels";
inline constexpr std::string_view targets = "targets";
inline constexpr std::string_view sample_weights = "sample_weights";
inline constexpr std::string_view learning_rate = "learning_rate";
inline constexpr std::string_view average_share = "average_share";

// Read by the host after a step.
inline constexpr std::string_view logits = "logits";
inline constexpr std::string_view losses = "losses";
/// In f64, each segment's sum from before the update.
inline constexpr std::string_view parameter_squares = "parameter_squares";

}  // namespace residua::buffer
