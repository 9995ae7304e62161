// From a request to everything that a run needs: the device opened, the data indexed, the network
// built and every setting decided. All that can be refused cheaply is refused here, before a folder
// is made or a step is compiled.
#pragma once

#include "base/signals.h"
#include "config/identity.h"
#include "data/loader.h"
#include "engine/device.h"
#include "engine/engine.h"
#include "train/input.h"

namespace residua {

/// When a run began, and what tells it to stop. The defaults suit a process that does one run.
struct RunControl {
  /// This counts from the start of the process.
  double began_at = 0;
  std::function<bool()> wants_stop = stop_requested;

  [[nodiscard]] double seconds() const;
};

/// What a caller may hand over beside the request.
struct SetupInputs {
  /// These two take the place of --model and --data.
  Architecture architecture = {};
  std::optional<Splits> data = {};
  GivenArrays arrays = {};
  /// This is the file that --weights names, if it has been read already.
  std::optional<SafetensorsFile> weights = {};
  /// Files and folders of images to predict.
  std::vector<std::filesystem::path> unlabelled = {};
  World* world = &World::alone();
  RunControl control = {};
  /// Which of the host's GPUs a single process takes.
  int local_rank = 0;
  /// These three are those of the run that is being resumed.
  std::optional<Precision> earlier_precision = {};
  std::optional<Preprocessing> earlier_preprocessing = {};
  std::vector<std::string> earlier_classes = {};
};

struct RunSetup {
  /// What was asked for, and what has been decided. Neither changes after set_up_run().
  Request request;
  RunSettings settings = {};
  World* world = &World::alone();
  EventSink sink = {};
  RunControl control = {};
  RankDevice device = {};
  /// This is null unless JPEGs are decoded on the device.
  std::unique_ptr<DeviceDecoder> decoder = {};
  /// The labels are positions in `card.classes`. Scoring and predicting use the validation split.
  Splits data = {};
  /// The file that --weights names, until make_engine() has loaded it.
  std::optional<SafetensorsFile> weights = {};
  ModelCard card = {};
  /// This is null for a command that only loads images.
  std::unique_ptr<Network> network = {};
  RunIdentity identity = {};
  /// The loaders may keep this many bytes of images in a device's own memory. make_engine() sets
  /// it, since the programs come first.
  std::optional<Index> bytes_for_images = {};

  [[nodiscard]] Backend& backend() const { return *device.backend; }
  /// A benchmark on noise has no epochs, and gets 1.
  [[nodiscard]] Index steps_per_epoch() const;
  [[nodiscard]] RunSummary summary() const;
  [[nodiscard]] BatchSharding sharding() const {
    return {settings.batch.size, world->rank(), world->size(), settings.batch.accumulate};
  }
  [[nodiscard]] LoaderOptions loader_options(bool training) const;
  /// Makes a loader of the training split, or else of the validation split.
  [[nodiscard]] Loader make_loader(bool training) const {
    return {(training ? data.train : data.validation).value(), loader_options(training)};
  }
  /// Returns the passes that bench compiles. It times the first.
  [[nodiscard]] std::vector<Pass> benchmark_passes() const;
  [[nodiscard]] ProgramSpec program_spec(std::vector<Pass> passes) const;
  /// Compiles the passes, and gives every rank rank 0's weights: those of the file, or new ones.
  /// `part`, if given, is compiled in place of the whole network.
  [[nodiscard]] Engine make_engine(std::vector<Pass> passes, const Network* part = nullptr);
  /// Compiles one pass of a part of the network, with the file's weights, for this rank alone. It
  /// must come before make_engine().
  [[nodiscard]] Engine make_part(const Network& part, Pass pass) const;
};

/// It is collective, and refuses ranks whose version, options, data or kind of device differ.
[[nodiscard]] RunSetup set_up_run(const Request& request, const EventSink& sink,
                                  SetupInputs inputs = {});

/// Opens further images for a setup that predicts and still holds its weights, with the warnings
/// that predict gives.
[[nodiscard]] ImageSet open_images_to_predict(const RunSetup& setup, const Request& request,
                                              SetupInputs inputs);

}  // namespace residua
