#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "backend/open.h"
#include "data/augment/augmentation.h"
#include "graph/crop.h"
#include "graph/exchange.h"
#include "optim/kfac_plan.h"
#include "train/cadence.h"

namespace residua {

enum class Task {
  train,
  bench,
  verify,
  eval,
  predict,
  export_model,
  fetch,
  data_check,
  data_bench,
  data_pack,
  data_index,
  data_preview,
  monitor,
  diagnose,
  compare,
  report,
};

/// It takes trained weights as they are.
constexpr bool only_infers(Task task) {
  return task == Task::eval || task == Task::predict || task == Task::export_model;
}

enum class Optimizer { sgd, lars, adam, adamw, rmsprop, kfac };

inline constexpr std::array<std::string_view, 6> optimizer_names{"sgd",   "lars",    "adam",
                                                                 "adamw", "rmsprop", "kfac"};

enum class KfacPlacement { comm_opt, mem_opt, hybrid };

inline constexpr std::array<std::string_view, 3> kfac_placement_names{"comm-opt", "mem-opt",
                                                                      "hybrid"};

/// What a rank makes of the ranks' gradients.
enum class Gradients { mean, sum, own };

inline constexpr std::array<std::string_view, 3> gradients_names{"mean", "sum", "own"};

enum class Decoder { cpu, gpu };

inline constexpr std::array<std::string_view, 2> decoder_names{"cpu", "gpu"};

/// What the user asked for; option_table.cpp describes each field. Many defaults depend on the
/// data, so a field stays empty until prepare_job fills it in.
struct RunConfig {
  std::optional<std::string> model, weights, freeze;
  std::optional<Index> classes;
  std::optional<bool> new_head, zero_init_residual;

  std::optional<std::string> data, val_data, image_folder, index_folder;
  std::optional<std::string> path_column, label_column, group_column;
  std::optional<double> val_split;
  std::optional<Index> first_label, max_bad_images, ram_cache, val_images;
  std::optional<bool> val_repeat;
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

  std::optional<Index> epochs, steps, steps_per_epoch, untimed_steps, eval_every;
  std::optional<std::vector<double>> eval_at_steps;
  std::optional<double> time_limit, target_accuracy;

  std::optional<Index> accumulate, scale_lr, bucket_size;
  std::optional<bool> sync_bn, allreduce;
  std::optional<Gradients> gradients;
  std::optional<Compression> compress;
  std::optional<double> stall_timeout;

  std::optional<Index> batch_size, global_batch_size, seed;
  /// It was given as `auto`. The choice goes into `batch_size`.
  bool auto_batch_size = false;
  std::optional<double> label_smoothing, ema;
  std::optional<std::string> class_weights;

  std::optional<Optimizer> optimizer;
  std::optional<double> momentum, beta2, epsilon, trust, weight_decay, clip_norm, clip_value;
  std::optional<double> first_square, l2;
  std::optional<bool> nesterov, lr_in_momentum, tensorflow_epsilon;
  std::optional<std::string> no_decay;

  std::optional<Decay> schedule;
  std::optional<double> lr, warmup_epochs, warmup_lr, final_lr, decay_factor, decay_power;
  std::optional<std::vector<double>> decay_epochs, decay_rates;
  std::optional<bool> staircase, tensorflow_schedule;

  std::optional<KfacMethod> kfac_method;
  std::optional<KfacScaling> kfac_scaling;
  std::optional<KfacPlacement> kfac_placement;
  std::optional<double> kfac_damping, kfac_damping_factor, kfac_kl_clip, kfac_factor_decay;
  std::optional<double> kfac_interval_factor, kfac_worker_fraction;
  std::optional<std::vector<double>> kfac_damping_epochs, kfac_interval_epochs;
  std::optional<Index> kfac_factor_interval, kfac_inverse_interval;
  std::optional<std::string> kfac_skip;

  std::optional<DeviceKind> device;
  std::optional<Precision> precision;
  /// It was given as `auto`, or that is the default. The choice goes into `precision`.
  bool auto_precision = false;
  std::optional<bool> allow_tf32;
  std::optional<double> loss_scale;
  std::optional<Index> loss_scale_interval, threads;
  std::optional<std::string> plan_for;
  std::optional<bool> deterministic, forward_only;

  std::optional<std::string> out, export_folder, json, csv, onnx, trace;
  std::optional<bool> no_save, extend, train_accuracy, loss_with_decay;
  std::optional<Cadence> checkpoint_every;
  std::optional<Index> keep_checkpoints, top_k;
  std::optional<Index> shards, shrink, quality;
  std::optional<bool> profile, logits;

  std::optional<std::string> serve, baseline, from;
  std::optional<double> interval, watch, duration, tolerance;
  std::optional<Index> expect_gpus, rounds, repeat;
};

/// Sets an option that is still open.
template <class T, class Value>
void fill_in(std::optional<T>& option, const Value& value) {
  if (!option) option = static_cast<T>(value);
}

}  // namespace residua
