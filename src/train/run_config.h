#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "backend/open.h"
#include "data/augment/augmentation.h"
#include "graph/crop.h"
#include "graph/exchange.h"
#include "optim/schedule.h"
#include "train/cadence.h"

namespace residua {

enum class Task {
  train,
  bench,
  verify,
  eval,
  predict,
  data_check,
  data_bench,
  data_pack,
  data_index,
  data_preview,
};

enum class Optimizer { sgd };

inline constexpr std::array<std::string_view, 1> optimizer_names{"sgd"};

enum class Decoder { cpu, gpu };

inline constexpr std::array<std::string_view, 2> decoder_names{"cpu", "gpu"};

/// What the user asked for; option_table.cpp describes each field. Many defaults depend on the
/// data, so a field stays empty until prepare_job fills it in.
struct RunConfig {
  std::optional<std::string> model, weights;
  std::optional<Index> classes;

  std::optional<std::string> data, val_data, image_folder, index_folder;
  std::optional<std::string> path_column, label_column, group_column;
  std::optional<double> val_split;
  std::optional<Index> first_label, max_bad_images, ram_cache;
  std::optional<Decoder> decode;

  std::optional<Index> channels, image_size;
  std::optional<Interpolation> interpolation;
  std::optional<double> crop_ratio;
  std::optional<bool> ignore_exif;
  std::optional<std::array<double, 2>> intensity_range;
  std::optional<std::array<double, 3>> mean, deviation;

  std::optional<Augment> augment;
  std::optional<std::array<double, 2>> crop_area, crop_aspect;
  std::optional<Flip> flip;
  std::optional<AutoAugment> auto_augment;
  std::optional<Index> pad, rand_ops, rand_magnitude;
  std::optional<double> color_jitter, hue_jitter, random_erase, mixup, cutmix;

  std::optional<Index> epochs, steps, untimed_steps;
  std::optional<double> time_limit;

  std::optional<Index> accumulate, scale_lr, bucket_size;
  std::optional<bool> sync_bn, allreduce;
  std::optional<Compression> compress;
  std::optional<double> stall_timeout;

  std::optional<Index> batch_size, global_batch_size, seed;
  std::optional<Optimizer> optimizer;
  std::optional<Decay> schedule;
  std::optional<double> lr, momentum, weight_decay, warmup_epochs;

  std::optional<DeviceKind> device;
  std::optional<Precision> precision;
  std::optional<Index> threads;
  std::optional<std::string> plan_for;
  std::optional<bool> deterministic, forward_only;

  std::optional<std::string> out, json, trace;
  std::optional<Cadence> checkpoint_every;
  std::optional<Index> keep_checkpoints;
  std::optional<Index> shards, shrink, quality;
  std::optional<bool> profile, logits;
};

}  // namespace residua
