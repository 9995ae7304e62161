#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "backend/backend.h"
#include "data/image_set.h"
#include "train/accuracy.h"
#include "train/run_config.h"

namespace residua {

struct DataSummary {
  std::string origin;
  std::string format;
  std::optional<Numbering> numbering;
};

/// Where a rank runs.
struct Placement {
  std::string host;
  std::string device;
  std::string device_identity;
  std::string cores;
  Index threads = 0;
};

/// What ran, on what.
struct RunSummary {
  std::string model;
  Index parameters = 0;
  Shape batch;
  Index classes = 0;
  Precision precision = Precision::fp32;
  DeviceInfo device;
  Index ranks = 1;
  Index global_batch_size = 1;
  /// Empty for a single process.
  std::vector<Placement> placements = {};
  /// Absent if the images are synthetic.
  std::optional<DataSummary> data = {};
  bool new_head = false;
  /// Absent unless some are frozen.
  std::optional<Index> trained_parameters = {};
  /// The precision is the device's choice and not the user's.
  bool auto_precision = false;
};

struct Scores {
  Index images = 0;
  Index skipped_images = 0;
  double loss = 0;
  double top1 = 0;
  double top5 = 0;
};

/// Where a rank's step went.
struct RankTimes {
  double compute = 0;
  /// Not hidden behind computing. It includes waiting for slower ranks.
  double communication = 0;
  double input = 0;

  [[nodiscard]] double total() const { return compute + communication + input; }
  void add(const RankTimes& step, double weight = 1) {
    compute += weight * step.compute;
    communication += weight * step.communication;
    input += weight * step.input;
  }
};

struct Confusion;

namespace event {

struct Warning {
  std::string text;
  /// Other ranks do not have the same to say.
  bool of_one_rank = false;
};

/// Of long work other than training.
struct Progress {
  std::string work;
  Index done = 0;
  Index total = 0;
};

struct TrainingStarted {
  RunSummary run;
  Index train_images = 0;
  Index val_images = 0;
  Index epochs = 0;
  Index steps = 0;
  /// Empty except on rank 0, and under --no-save.
  std::filesystem::path out;
  /// What an earlier start has done.
  Index steps_done = 0;
  Index epochs_done = 0;
};

/// Steps and epochs count from 1 here.
struct StepFinished {
  Index step = 0;
  Index epoch = 0;
  double loss = 0;
  double seconds = 0;
  double learning_rate = 0;
  /// The part of the loss that --loss-with-decay adds.
  double decay_loss = 0;
  /// With --train-accuracy.
  Hits accuracy = {};
  /// Of this rank's images alone.
  double own_loss = 0;
  Hits own_accuracy = {};
  RankTimes own_times = {};
};

struct ScoringStarted {
  Index step = 0;
};

/// On this rank.
struct BatchScored {
  Index batch = 0;
  double seconds = 0;
};

struct Scored {
  Index step = 0;
  Scores scores;
  bool ends_epoch = false;
  bool reached_target = false;
  const Confusion* confusion = nullptr;
};

/// On rank 0 alone.
struct CheckpointSaved {
  Index step = 0;
  std::filesystem::path file;
};

struct EpochFinished {
  Index epoch = 0;
  Index step = 0;
  /// The mean over the epoch's steps.
  double train_loss = 0;
  double learning_rate = 0;
  double images_per_second = 0;
  /// The share of the steps' time in which nothing computed for want of images.
  double input_wait = 0;
  std::optional<Scores> validation;
  /// With --train-accuracy, the mean over the epoch's steps.
  std::optional<Hits> accuracy = {};
};

}  // namespace event

using Event = std::variant<event::Warning, event::Progress, event::TrainingStarted,
                           event::StepFinished, event::ScoringStarted, event::BatchScored,
                           event::Scored, event::CheckpointSaved, event::EpochFinished>;
using EventSink = std::function<void(const Event&)>;

inline std::function<void(const std::string&)> warnings_to(const EventSink& sink) {
  return [sink](const std::string& text) { sink(event::Warning{text}); };
}

}  // namespace residua
