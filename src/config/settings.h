// What a command has decided to do, as one small struct for each concern. Every member is bound to
// an option in option_table.cpp, which gives its meaning and its default.
//
// There are no optionals here. Where an option may have no value, such as --time-limit, its member
// then holds one that the option refuses: empty text, an empty list, 0, `unset` or `never`.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "config/image_settings.h"
#include "data/class_matching.h"
#include "data/layout/label_source.h"
#include "data/sampling.h"
#include "optim/kfac/plan.h"

namespace residua {

// These limits keep every product of sizes within an Index.
inline constexpr Index max_batch_size = Index{1} << 20;
inline constexpr Index max_epochs = 1'000'000;
inline constexpr Index max_steps = 1'000'000'000'000;
inline constexpr Index max_threads = 1024;
inline constexpr Index max_scored_images = 100'000'000;

enum class HeadInit { fit, random };

struct ModelSettings {
  std::string name, weights, freeze;
  Index classes = unset;
  double dropout = 0, drop_path = 0;
  HeadInit head_init = {};
  bool new_head = false, zero_init_residual = false;
};

struct DataSettings {
  std::string path, val_path, image_folder, index_folder;
  std::string path_column, label_column, group_column, split_column, split;
  LabelSource labels_from = {};
  ClassOrder class_order = {};
  double val_split = 0;
  Task task = {};
  Sampling sampling = {};
  Index val_images = unset, first_label = unset, folds = unset, fold = unset;
  bool val_repeat = false, skip_unlabelled = false;
};

enum class Decoder { cpu, gpu };
inline constexpr std::array<std::string_view, 2> decoder_names{"cpu", "gpu"};

struct LoaderSettings {
  Index max_bad_images = unset, ram_cache = unset;
  Decoder decoder = {};
};

struct BatchSettings {
  /// `global_size` is `size` times `accumulate` times the number of ranks.
  Index size = unset, accumulate = 0, global_size = unset;
};

struct LengthSettings {
  Index epochs = unset, steps = unset, steps_per_epoch = unset, eval_every = 0, patience = unset;
  /// This is the name of a metric, or "loss".
  std::string best_by;
  std::vector<double> eval_at_steps;
  double time_limit = never, target_accuracy = never, duration = 0;
};

struct LossSettings {
  double label_smoothing = 0;
  std::string class_weights;
  bool includes_decay = false, train_accuracy = false;
};

enum class OptimizerKind { sgd, lars, adam, adamw, rmsprop, kfac };

struct OptimizerSettings {
  OptimizerKind kind = {};
  double momentum = 0, beta2 = 0, epsilon = 0, trust = 0, first_square = 0, l2 = 0;
  double weight_decay = 0, clip_norm = 0, clip_value = 0, ema = 0, loss_scale = 0;
  Index loss_scale_interval = 0;
  bool nesterov = false, lr_in_momentum = false, tensorflow_epsilon = false;
  std::string no_decay;

  [[nodiscard]] bool is_adam() const {
    return kind == OptimizerKind::adam || kind == OptimizerKind::adamw;
  }
};

struct ScheduleSettings {
  Decay decay = {};
  double lr = 0, warmup_epochs = 0, warmup_lr = 0, final_lr = 0, decay_factor = 0, decay_power = 0;
  Index scale_lr = unset;
  std::vector<double> decay_epochs, decay_rates;
  bool staircase = false, as_tensorflow = false;
};

enum class KfacPlacement { comm_opt, mem_opt, hybrid };

struct KfacSettings {
  KfacMethod method = {};
  KfacScaling scaling = {};
  KfacPlacement placement = {};
  double damping = 0, damping_factor = 0, kl_clip = 0, factor_decay = 0;
  double interval_factor = 0, worker_fraction = 0;
  std::vector<double> damping_epochs, interval_epochs;
  Index factor_interval = 0, inverse_interval = 0;
  std::string skip;
};

/// What a rank makes of the ranks' gradients.
enum class Gradients { mean, sum, own };

struct RankSettings {
  bool sync_bn = false;
  Gradients gradients = {};
  Compression compression = {};
  Index bucket_size = 0;
  double stall_timeout = 0;
};

struct DeviceSettings {
  std::string kind, plan_for;
  Precision precision = Precision::fp32;
  Index threads = unset;
  bool allow_tf32 = false, deterministic = false;
};

/// How often something is done.
struct Cadence {
  enum class Unit { steps, seconds, epochs };

  Unit unit = Unit::steps;
  Index count = 0;

  [[nodiscard]] bool due_at(Unit counted, Index number) const {
    return unit == counted && number % count == 0;
  }
  [[nodiscard]] bool due_after(double seconds) const {
    return unit == Unit::seconds && seconds >= static_cast<double>(count);
  }
};

struct SavingSettings {
  bool no_save = false, extend = false;
  Cadence checkpoint_every;
  Index keep_checkpoints = 0;
  std::string export_folder;
};

struct OutputSettings {
  std::string out, json, csv, onnx, trace, predictions, embeddings, saliency, mllog;
  Index top_k = 0;
  bool logits = false;
};

struct BenchSettings {
  Index untimed_steps = 0, repeat = 0;
  bool forward_only = false, allreduce = false, profile = false, critical_path = false;
};

struct VerdictSettings {
  double tolerance = 0;
  Index expect_gpus = unset, rounds = 0, test_memory = unset;
  std::string baseline, from;
};

struct MonitorSettings {
  std::string serve;
  double interval = 0, watch = 0;
};

struct PackSettings {
  Index shards = unset, shrink = unset, quality = 0;
};

/// All of them. A function that needs only one or two should take just those.
struct RunSettings {
  ModelSettings model;
  DataSettings data;
  LoaderSettings loader;
  ImageSettings images;
  Augmentation augmentation;
  BatchSettings batch;
  LengthSettings length;
  LossSettings loss;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  KfacSettings kfac;
  RankSettings ranks;
  DeviceSettings device;
  SavingSettings saving;
  OutputSettings output;
  BenchSettings bench;
  VerdictSettings verdict;
  MonitorSettings monitor;
  PackSettings pack;
  Index seed = 0;
};

}  // namespace residua
