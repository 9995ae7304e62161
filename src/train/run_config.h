#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "backend/open.h"
#include "data/image/transform.h"
#include "optim/schedule.h"

namespace residua {

enum class Task { train, bench, verify, eval, predict };

enum class Optimizer { sgd };

inline constexpr std::array<std::string_view, 1> optimizer_names{"sgd"};

/// What the user asked for; options.cpp describes each field. Many defaults depend on the data,
/// so a field stays empty until prepare_job fills it in.
struct RunConfig {
  std::optional<std::string> model, weights, data, val_data;
  std::optional<Index> classes, channels, image_size, max_bad_images;
  std::optional<Augment> augment;

  std::optional<Index> epochs, steps, untimed_steps;

  std::optional<Index> batch_size, global_batch_size, seed;
  std::optional<Optimizer> optimizer;
  std::optional<Decay> schedule;
  std::optional<double> lr, momentum, weight_decay, warmup_epochs;

  std::optional<DeviceKind> device;
  std::optional<Precision> precision;
  std::optional<Index> threads;
  std::optional<std::string> plan_for;
  std::optional<bool> deterministic, forward_only;

  std::optional<std::string> out, json;
  std::optional<bool> profile, logits;
};

}  // namespace residua
