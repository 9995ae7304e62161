// What a run tells the outside as it goes. The console, the metrics files, TensorBoard, the live
// page and the replaced tools' logs are all sinks of these events, and know nothing of the trainer.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "backend/backend.h"
#include "data/image_set.h"
#include "data/notices.h"
#include "data/summary.h"
#include "objective/assessment.h"

namespace residua {

/// Where a rank runs.
struct Placement {
  std::string host;
  std::string device;
  std::string device_identity;
  std::string cores;
  Index threads = 0;
};

/// Which model ran on which device, for headings and results.
struct RunSummary {
  std::string model;
  Index parameters = 0;
  Shape batch;
  Index classes = 0;
  Precision precision = Precision::fp32;
  DeviceInfo device;
  Index ranks = 1;
  Index global_batch_size = 1;
  /// This is empty for a single process.
  std::vector<Placement> placements = {};
  /// This is absent if the images are synthetic.
  std::optional<DataSummary> data = {};
  bool new_head = false;
  /// This is absent unless --freeze leaves some parameters untrained.
  std::optional<Index> trained_parameters = {};
  /// The precision is the device's choice and not the user's.
  bool auto_precision = false;
  Task task = Task::classify;
};

/// How many images had their class first among the logits, and how many among the first five.
struct Hits {
  double top1 = 0;
  double top5 = 0;

  /// A tie goes to the earlier class.
  void count(std::span<const float> logits, Index label);
  /// Counts the slots of the batch that hold an image.
  void count(std::span<const float> logits, const Batch& batch);
  [[nodiscard]] Hits over(double images) const { return {top1 / images, top5 / images}; }
};

/// Returns the accuracies among the scores of a classification.
[[nodiscard]] Hits hits_in(const Scores& scores);

/// How the seconds of a rank's step divide.
struct RankTimes {
  double compute = 0;
  /// This is the part that computing did not hide. It includes waiting for slower ranks.
  double communication = 0;
  double input = 0;

  [[nodiscard]] double total() const { return compute + communication + input; }
  void add(const RankTimes& step, double weight = 1) {
    compute += weight * step.compute;
    communication += weight * step.communication;
    input += weight * step.input;
  }
};

/// What all ranks' devices used.
struct EnergyUse {
  /// This counts the GPUs, or else the processor packages. It is unknown unless each can be read.
  std::optional<double> joules_per_image;
  /// For each rank that can read it, the share of the time that it was throttled for each reason.
  std::vector<std::optional<std::map<std::string, double>>> throttling;
};

namespace event {

struct Warning {
  std::string text;
  /// The warning concerns this rank alone, so a rank other than 0 prints it too.
  bool of_one_rank = false;
};

/// How far long work other than training has come, such as indexing or downloading.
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
  /// The run's folder. It is empty on ranks other than 0, and under --no-save.
  std::filesystem::path out;
  /// A resumed run begins with these counts.
  Index steps_done = 0;
  Index epochs_done = 0;
  /// A new last layer was fitted to the features of so many images, or else this is 0.
  Index head_images = 0;
  /// The frozen layers' outputs are kept in so many bytes, or else this is 0.
  Index feature_bytes = 0;
  /// This is the value of --best-by, unless that is the default.
  std::string best_by = {};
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
  /// This is filled only under --train-accuracy.
  Hits accuracy = {};
  /// These three cover this rank's images alone, where those above cover all ranks'.
  double own_loss = 0;
  Hits own_accuracy = {};
  RankTimes own_times = {};
};

struct ScoringStarted {
  Index step = 0;
};

/// This rank has finished a batch of validation or prediction.
struct BatchScored {
  Index batch = 0;
  double seconds = 0;
  Index batches = 0;
};

/// A benchmark has finished a step. Its warm-up steps count too.
struct StepTimed {
  Index step = 0;
  Index steps = 0;
};

struct Scored {
  Index step = 0;
  Scores scores;
  bool ends_epoch = false;
  bool reached_target = false;
  const Assessment* assessment = nullptr;
};

/// Only rank 0 sends this.
struct CheckpointSaved {
  Index step = 0;
  std::filesystem::path file;
};

struct EpochFinished {
  Index epoch = 0;
  Index step = 0;
  /// This is the mean over the epoch's steps.
  double train_loss = 0;
  double learning_rate = 0;
  double images_per_second = 0;
  /// The share of the steps' time in which nothing computed for want of images.
  double input_wait = 0;
  std::optional<Scores> validation;
  /// Under --train-accuracy, this is the mean over the epoch's steps.
  std::optional<Hits> accuracy = {};
  /// The run's steps so far whose gradients overflowed in fp16.
  Index skipped_steps = 0;
};

}  // namespace event

using Event =
    std::variant<event::Warning, event::Progress, event::TrainingStarted, event::StepFinished,
                 event::ScoringStarted, event::BatchScored, event::StepTimed, event::Scored,
                 event::CheckpointSaved, event::EpochFinished>;
using EventSink = std::function<void(const Event&)>;

inline void no_events(const Event& /*happened*/) {}

// These adapt a sink to the rooms above, which know nothing of events.
[[nodiscard]] Warn warnings_to(const EventSink& sink);
[[nodiscard]] Notices notices_to(const EventSink& sink);

}  // namespace residua
