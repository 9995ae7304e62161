#include "train/job.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/folders.h"
#include "models/catalog.h"
#include "optim/selection.h"
#include "train/defaults.h"
#include "train/hub.h"
#include "train/input.h"
#include "train/learning.h"
#include "train/peak_batch.h"
#include "train/ranks.h"
#include "train/weights.h"

namespace residua {
namespace {

void check_flags(RunConfig& config, Task task, const JobInputs& inputs) {
  if ((config.batch_size || config.auto_batch_size) && config.global_batch_size) {
    fail_usage("--batch-size and --global-batch-size say the same thing. Give only one.");
  }
  if (config.auto_batch_size && task != Task::bench) {
    fail_usage("--batch-size auto is only for bench, and so is the recipe peak. Give a number.");
  }
  if (config.accumulate > 1 && config.forward_only.value_or(false)) {
    fail_usage("--accumulate adds up gradients, and --forward-only has none. Leave one out.");
  }
  if (config.gradients == Gradients::own &&
      (config.sync_bn.value_or(false) || config.optimizer == Optimizer::kfac)) {
    fail_usage(
        "--gradients own keeps the ranks apart, and --sync-bn and K-FAC join them. Leave one out.");
  }
  if (config.no_save.value_or(false) &&
      (config.out || config.checkpoint_every || config.time_limit)) {
    fail_usage(
        "--no-save leaves nothing for --out, --checkpoint-every or --time-limit to do. Leave one "
        "out.");
  }
  if (config.eval_every && config.eval_at_steps) {
    fail_usage("--eval-every and --eval-at-steps both say when to score. Keep one.");
  }
  if (config.channels == 2) fail_usage("--channels 2: expected 1 for grey or 3 for colour.");
  if (config.model && !inputs.architecture) config.model = model_named(*config.model).name;
  if (!config.weights && (config.freeze || config.new_head.value_or(false))) {
    fail_usage(
        "--freeze and --new-head are for fine-tuning. Add --weights, such as --weights "
        "hf:timm/resnet18.a1_in1k.");
  }
  if (config.weights && config.zero_init_residual.value_or(false)) {
    fail_usage(
        "--zero-init-residual is for new weights, and --weights gives trained ones. Leave one "
        "out.");
  }
  if (only_infers(task) && !config.weights) {
    fail_usage("--weights is missing. Give the model.safetensors that train wrote.");
  }
  if (task == Task::eval && !config.data && !inputs.data) {
    fail_usage("--data is missing. Give the labelled images to score.");
  }
  if (config.ram_cache > available_memory_bytes()) {
    fail_usage("--ram-cache: {} is more than the {} that is available. Lower it.",
               format_bytes(*config.ram_cache), format_bytes(available_memory_bytes()));
  }
}

/// They need not be the model's classes.
void forget_labels(ImageSet& set) {
  std::ranges::replace_if(set.labels, [](Index label) { return label != no_label; }, 0);
  set.classes = numbered_classes(1);
  set.numbering = Numbering{};
}

Splits gather_data(const Job& job, Task task, JobInputs& inputs) {
  if (inputs.data) {
    settle_first_label(*inputs.data, job.config.first_label);
    return std::move(*inputs.data);
  }
  if (!inputs.unlabelled.empty()) return {std::nullopt, read_unlabelled(inputs.unlabelled)};
  Splits data = open_data(job.config, task, job.sink);
  if (task == Task::predict && data.validation) forget_labels(*data.validation);
  if (task == Task::train && !data.train) {
    fail_data(
        "{}: is a validation split, and there is no training split beside it. Add one "
        "named train.",
        data.validation.value().origin);
  }
  if ((job.config.target_accuracy || job.config.eval_at_steps) && !data.validation) {
    fail_usage("--{} needs validation images. Add --val-data or --val-split.",
               job.config.target_accuracy ? "target-accuracy" : "eval-at-steps");
  }
  return data;
}

void build_network(Job& job, const Architecture& own) {
  job.network = std::make_unique<Network>(own ? own : model_named(job.card.model).architecture,
                                          job.card.preprocessing.batch_shape(1),
                                          std::ssize(job.card.classes));
  if (job.config.zero_init_residual.value_or(false)) job.network->zero_residual_scales();
  if (job.config.freeze) job.network->freeze_through(*job.config.freeze);
  if (job.weights) check_weights_fit(*job.weights, *job.network, job.card.model, job.new_head);
}

void adopt_card_classes(Job& job) {
  ClassOwner owner{job.config.classes ? "--classes" : "the training split"};
  if (job.weights && !job.new_head) owner = {job.weights->origin(), !job.card.classes_are_named};
  for (auto* split : {&job.data.train, &job.data.validation}) {
    if (*split) adopt_classes(**split, job.card.classes, owner);
  }
}

}  // namespace

DeviceInfo Job::device() const {
  DeviceInfo info = backend->info();
  if (world->size() > 1) info.libraries["MPI"] = world->mpi_library();
  return info;
}

RunSummary Job::summary() const {
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  RunSummary run{card.model,
                 network ? network->parameter_count() : 0,
                 card.preprocessing.batch_shape(batch_size()),
                 std::ssize(card.classes),
                 config.precision.value(),
                 device(),
                 world->size(),
                 global_batch_size(),
                 placements};
  run.new_head = new_head;
  run.auto_precision = config.auto_precision;
  if (network && config.freeze)
    run.trained_parameters = network->parameter_count(/*with_frozen=*/false);
  if (set && !is_synthetic(*set)) run.data = {set->origin, set->format, set->numbering};
  return run;
}

LoaderOptions Job::loader_options(bool training) const {
  return {
      .preprocessing = card.preprocessing,
      .dealing = {batch_size(), world->rank(), world->size(), config.accumulate.value_or(1)},
      .augmentation = training ? std::optional(augmentation_of(config)) : std::nullopt,
      .seed = static_cast<std::uint64_t>(config.seed.value_or(0)),
      .max_bad_images = config.max_bad_images,
      .warn = [tell = sink](
                  const std::string& text) { tell(event::Warning{text, /*of_one_rank=*/true}); },
      .cache_bytes = config.ram_cache,
      .decode_ahead = !backend->synchronous(),
      .decoder = decoder.get(),
      .before_waiting =
          [device = backend.get(), training] {
            if (device->synchronous()) return;
            // A GPU's training step includes waiting for the other ranks.
            const World::Doing doing(device->world(),
                                     training ? Activity::waiting : Activity::unhurried);
            device->synchronize();
          },
      .device_idle_seconds = [device = backend.get()] { return device->idle_seconds(); }};
}

std::vector<Pass> Job::benchmark_passes() const {
  if (!config.forward_only.value_or(false)) return {Pass::training};
  if (weights) return {Pass::inference};
  return {Pass::inference, Pass::calibration};
}

ProgramSpec Job::program_spec(std::vector<Pass> passes) const {
  Sharing sharing{config.gradients == Gradients::own ? 1 : world->size(),
                  config.accumulate.value_or(1), config.sync_bn.value_or(false),
                  config.compress.value_or(Compression::none)};
  if (config.bucket_size) sharing.bucket_bytes = *config.bucket_size;
  sharing.rank = world->rank();
  ProgramSpec spec{std::move(passes),
                   config.precision.value(),
                   batch_size(),
                   card.preprocessing.statistics,
                   {},
                   sharing};
  if (spec.trains()) {
    spec.update = update_of(config, steps_per_epoch());
    spec.targets = targets_of(config, data.train);
    spec.seed = static_cast<std::uint64_t>(config.seed.value());
    spec.counts_hits = config.train_accuracy.value_or(false);
    if (config.gradients == Gradients::sum) spec.sum_ranks();
  }
  return spec;
}

void Job::check_fits(std::vector<Pass> passes) const {
  residua::check_fits(*backend, *network, program_spec(std::move(passes)),
                      backend->available_bytes());
}

Engine Job::make_engine(std::vector<Pass> passes) {
  Engine engine(*backend, *network, program_spec(std::move(passes)));
  if (!weights || new_head) initialize_weights(engine, config.seed.value());
  if (weights) load_weights(engine, *weights, new_head);
  weights.reset();
  broadcast_state(engine);
  return engine;
}

void use_threads(const RunConfig& config, const EventSink& sink) {
  const int cores = allowed_cores();
  if (config.threads > cores) {
    sink(event::Warning{fmt::format(
        "--threads {} is more than the {} cores that this process may use, which will be slow.",
        *config.threads, cores)});
  }
  set_thread_count(static_cast<int>(config.threads.value_or(cores)));
}

std::unique_ptr<Backend> open_device(RunConfig& config, Task task, const EventSink& sink,
                                     int local_rank) {
  use_threads(config, sink);
  std::unique_ptr<Backend> backend = open_backend(
      {config.device.value_or(DeviceKind::automatic), config.precision.value_or(Precision::fp32),
       config.deterministic.value_or(false), local_rank, config.plan_for},
      warnings_to(sink));
  choose_precision(config, task, *backend);
  return backend;
}

Job prepare_job(RunConfig config, Task task, const EventSink& sink, JobInputs inputs) {
  check_flags(config, task, inputs);
  const bool input_only = task == Task::data_bench || task == Task::data_preview;
  if ((input_only && config.decode != Decoder::gpu) || task == Task::export_model)
    config.device = DeviceKind::cpu;
  if (inputs.architecture) config.model = custom_model;
  Job job;
  job.config = std::move(config);
  job.sink = sink;
  job.world = inputs.world;
  place_rank(job, task, inputs.local_rank);
  job.world->leader_first([&] {
    if (job.config.weights) job.weights = open_weights(*job.config.weights, notices_to(sink));
    job.data = gather_data(job, task, inputs);
  });
  if (job.weights) job.weights_checksum = job.weights->checksum();

  job.card = choose_card(job.config, task, job.data, job.weights, sink);
  job.new_head = job.weights && !only_infers(task) && choose_head(job.config, job.data, job.card);
  adopt_card_classes(job);
  if (!input_only) build_network(job, inputs.architecture);
  choose_recipe(job.config, task, job.data, job.card, job.world->size());
  if (job.config.auto_batch_size) job.config.batch_size = peak_batch_size(job);
  if (job.config.no_decay)
    std::ignore = select_variables(*job.network, *job.config.no_decay, "--no-decay");
  check_ranks_agree(job, task);
  if (job.config.trace) job.world->start_timeline();
  if (job.data.train) std::ignore = augmentation_of(job.config);
  if (job.config.decode == Decoder::gpu && job.summary().data && !job.config.plan_for) {
    job.decoder = job.backend->make_decoder(job.card.preprocessing.batch_shape(job.batch_size()));
  }
  return job;
}

}  // namespace residua
