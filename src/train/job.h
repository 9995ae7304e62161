#pragma once

#include <memory>

#include "comm/world.h"
#include "data/loader.h"
#include "train/engine.h"
#include "train/events.h"
#include "train/model_card.h"
#include "train/run_config.h"

namespace residua {

/// What a program may hand over in place of --model and --data.
struct JobInputs {
  Architecture architecture = {};
  std::optional<Splits> data = {};
  /// Files and folders of images to predict.
  std::vector<std::filesystem::path> unlabelled = {};
  World* world = &World::alone();
  /// Which of the host's GPUs a single process takes.
  int local_rank = 0;
};

/// A RunConfig made concrete: the device opened, the data indexed, the network built and every
/// default chosen. All that can be refused cheaply has been refused.
struct Job {
  RunConfig config;
  World* world = &World::alone();
  /// Empty for a single process.
  std::vector<Placement> placements;
  std::unique_ptr<Backend> backend;
  /// Null unless JPEGs are decoded on the device.
  std::unique_ptr<DeviceDecoder> decoder;
  /// With labels that are positions in `card.classes`. Scoring uses the validation split.
  Splits data;
  std::optional<SafetensorsFile> weights;
  std::uint32_t weights_checksum = 0;
  /// The last layer is drawn anew rather than taken from them.
  bool new_head = false;
  ModelCard card;
  /// Null for a task that only loads images.
  std::unique_ptr<Network> network;
  EventSink sink;

  [[nodiscard]] Index batch_size() const { return config.batch_size.value(); }
  [[nodiscard]] Index global_batch_size() const {
    return batch_size() * world->size() * config.accumulate.value_or(1);
  }
  /// Of synthetic images, 1.
  [[nodiscard]] Index steps_per_epoch() const {
    return config.steps_per_epoch.value_or(data.train ? data.train->size() / global_batch_size()
                                                      : 1);
  }
  /// With the MPI library.
  [[nodiscard]] DeviceInfo device() const;
  [[nodiscard]] RunSummary summary() const;
  [[nodiscard]] LoaderOptions loader_options(bool training) const;
  [[nodiscard]] Loader make_loader(const ImageSet& set, bool training) const {
    return {set, loader_options(training)};
  }
  /// What bench compiles. It times the first.
  [[nodiscard]] std::vector<Pass> benchmark_passes() const;
  [[nodiscard]] ProgramSpec program_spec(std::vector<Pass> passes) const;
  void check_fits(std::vector<Pass> passes) const;
  /// Compiles the passes, and moves rank 0's weights into the engine or draws new ones.
  [[nodiscard]] Engine make_engine(std::vector<Pass> passes);
};

void use_threads(const RunConfig& config, const EventSink& sink);

/// Sets the thread count and opens the device, and settles the precision.
[[nodiscard]] std::unique_ptr<Backend> open_device(RunConfig& config, Task task,
                                                   const EventSink& sink, int local_rank = 0);

[[nodiscard]] Job prepare_job(RunConfig config, Task task, const EventSink& sink,
                              JobInputs inputs = {});

}  // namespace residua
