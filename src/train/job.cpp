#include "train/job.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "data/formats/folders.h"
#include "data/open.h"
#include "data/sample.h"
#include "models/catalog.h"
#include "train/defaults.h"
#include "train/weights.h"

namespace residua {
namespace {

void check_flags(RunConfig& config, Task task, const JobInputs& inputs) {
  if (config.batch_size && config.global_batch_size) {
    fail_usage("--batch-size and --global-batch-size say the same thing. Give only one.");
  }
  if (config.global_batch_size) std::swap(config.batch_size, config.global_batch_size);
  if (config.channels == 2) fail_usage("--channels 2: expected 1 for grey or 3 for colour.");
  if (config.model && !inputs.architecture) config.model = model_named(*config.model).name;
  if ((task == Task::eval || task == Task::predict) && !config.weights) {
    fail_usage("--weights is missing. Give the model.safetensors that train wrote.");
  }
  if (task == Task::eval && !config.data && !inputs.data) {
    fail_usage("--data is missing. Give the labelled images to score.");
  }
}

Splits open_data(RunConfig& config, Task task, JobInputs& inputs) {
  Splits data;
  if (inputs.data) {
    data = std::move(*inputs.data);
  } else if (!inputs.unlabelled.empty()) {
    data.validation = read_unlabelled(inputs.unlabelled);
  } else if (config.data && task == Task::eval) {
    data.validation = open_for_scoring(*config.data);
  } else if (config.data) {
    data = open_splits(*config.data);
  } else if (task == Task::train) {
    data = bundled_sample();
    if (!config.epochs && !config.steps) config.epochs = 6;  // About a minute on two cores.
  }
  if (config.val_data) data.validation = open_for_scoring(*config.val_data);
  if (task == Task::bench && data.validation) {
    if (!data.train) data.train = std::move(data.validation);
    data.validation.reset();
  }
  if (task == Task::train && !data.train) {
    fail_data(
        "{}: is a validation split, and there is no training split beside it. Add one "
        "named train.",
        data.validation.value().origin);
  }
  return data;
}

void adopt_card_classes(Job& job) {
  std::string owner = job.weights ? job.weights->origin() : "the training split";
  if (!job.weights && job.config.classes) owner = "--classes";
  for (auto* split : {&job.data.train, &job.data.validation}) {
    if (*split) adopt_classes(**split, job.card.classes, owner);
  }
}

}  // namespace

RunSummary Job::summary() const {
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  return {card.model,
          network->parameter_count(),
          card.preprocessing.batch_shape(batch_size()),
          network->classes(),
          config.precision.value(),
          backend->info(),
          set ? set->origin : ""};
}

Loader Job::make_loader(const ImageSet& set, bool training) const {
  return {set,
          {.preprocessing = card.preprocessing,
           .batch_size = batch_size(),
           .training = training,
           .augment = training ? config.augment.value() : Augment::none,
           .seed = static_cast<std::uint64_t>(config.seed.value_or(0)),
           .max_bad_images = config.max_bad_images.value_or(set.size() / 100),
           .warn = warnings_to(sink)}};
}

Engine Job::make_engine(std::vector<Pass> passes) {
  Engine engine(
      *backend, *network,
      {std::move(passes), config.precision.value(), batch_size(), card.preprocessing.statistics,
       Sgd{config.momentum.value_or(0), config.weight_decay.value_or(0)}});
  if (weights) {
    load_weights(engine, *weights);
    weights.reset();
  } else {
    initialize_weights(engine, config.seed.value());
  }
  return engine;
}

std::unique_ptr<Backend> open_device(RunConfig& config, const EventSink& sink) {
  const int cores = allowed_cores();
  if (config.threads > cores) {
    sink(event::Warning{fmt::format(
        "--threads {} is more than the {} cores that this process may use, which will be slow.",
        *config.threads, cores)});
  }
  set_thread_count(static_cast<int>(config.threads.value_or(cores)));
  config.precision = config.precision.value_or(Precision::fp32);
  return open_backend({config.device.value_or(DeviceKind::automatic), *config.precision,
                       config.deterministic.value_or(false)},
                      warnings_to(sink));
}

Job prepare_job(RunConfig config, Task task, const EventSink& sink, JobInputs inputs) {
  check_flags(config, task, inputs);
  Job job;
  job.config = std::move(config);
  job.sink = sink;
  if (inputs.architecture) job.config.model = custom_model;
  job.backend = open_device(job.config, sink);
  if (job.config.weights) job.weights = SafetensorsFile::read(*job.config.weights);
  job.data = open_data(job.config, task, inputs);

  job.card = choose_card(job.config, task, job.data, job.weights);
  adopt_card_classes(job);
  job.network = std::make_unique<Network>(
      inputs.architecture ? inputs.architecture : model_named(job.card.model).architecture,
      job.card.preprocessing.batch_shape(1), std::ssize(job.card.classes));
  if (job.weights) check_weights_fit(*job.weights, *job.network, job.card.model);
  choose_recipe(job.config, task, job.data, job.card);
  return job;
}

}  // namespace residua
