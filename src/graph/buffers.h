// The names of the persistent buffers, through which programs share state with each other and with
// the host. A buffer exists if some graph declares a tensor in it, and starts as zeros.
#pragma once

#include <array>
#include <string_view>

namespace residua::buffer {

// These flat buffers hold each variable's values at its Variable::offset.
inline constexpr std::string_view parameters = "parameters";
inline constexpr std::string_view gradients = "gradients";
inline constexpr std::string_view velocity = "velocity";
inline constexpr std::string_view squares = "squares";
inline constexpr std::string_view preconditioned = "preconditioned";
inline constexpr std::string_view statistics = "statistics";
inline constexpr std::string_view average_parameters = "average_parameters";
inline constexpr std::string_view average_statistics = "average_statistics";

/// A device that convolves with 16-bit filters keeps this copy of the parameters. The update and
/// Runtime::upload() write it whenever they write those, so it is never saved.
inline constexpr std::string_view narrow_parameters = "narrow_parameters";

/// These hold the gradients of a step's earlier micro-batches, and the gradients in 16 bits on
/// their way between ranks.
inline constexpr std::string_view accumulated = "accumulated";
inline constexpr std::string_view compressed = "compressed";

inline constexpr std::string_view loss_scale = "loss_scale";

/// This counts the steps that Adam has taken.
inline constexpr std::string_view updates = "updates";

/// These buffers hold the optimizer's state for each parameter that learns.
inline constexpr std::array optimizer_state{velocity, squares};

// The host writes this table of op::SegmentRow once.
inline constexpr std::string_view segments = "segments";

// The host writes these before a step.
/// For the part of a network that follows a cut, this holds the features there.
inline constexpr std::string_view pixels = "pixels";
inline constexpr std::string_view targets = "targets";
/// Only op::ElementLoss has this.
inline constexpr std::string_view target_weights = "target_weights";
/// This and `losses` have a value for each image, and then as many for each auxiliary head.
inline constexpr std::string_view sample_weights = "sample_weights";
/// This holds a formula::ImageKey for each image.
inline constexpr std::string_view dropout_keys = "dropout_keys";
inline constexpr std::string_view learning_rate = "learning_rate";
inline constexpr std::string_view average_share = "average_share";

// The host reads these after a step.
inline constexpr std::string_view logits = "logits";
inline constexpr std::string_view losses = "losses";
/// This holds each segment's sum of squared parameters before the update, in f64.
inline constexpr std::string_view parameter_squares = "parameter_squares";

}  // namespace residua::buffer
