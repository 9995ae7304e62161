#include "train/setup.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "comm/timeline.h"
#include "config/image_defaults.h"
#include "config/specs.h"
#include "data/classes.h"
#include "data/layout/layout.h"
#include "data/survey.h"
#include "engine/state.h"
#include "models/catalog.h"
#include "models/pretrained.h"
#include "train/card_classes.h"
#include "train/head_start.h"
#include "train/leakage.h"
#include "train/overwriting.h"
#include "train/rank_agreement.h"
#include "weights/hub.h"
#include "weights/variables.h"

namespace residua {
namespace {

/// The labels of images to predict need not be the model's classes.
void forget_labels(ImageSet& set) {
  std::ranges::replace_if(set.labels, [](Index label) { return label != no_label; }, 0);
  set.classes = numbered_classes(1);
  set.numbering = Numbering{};
  set.task = Task::classify;
  set.targets = {};
}

/// Weights that are used as they are decide the task, and name the targets to look for.
std::vector<std::string> adopt_task_of(const SafetensorsFile& weights, const Request& request,
                                       DataSettings& settings) {
  const ModelCard card = read_card(weights);
  if (request.has("task") && settings.task != card.objective.task) {
    fail_usage(for_option("task", name_of(settings.task)), "{} is for --task {}.", weights.origin(),
               name_of(card.objective.task), Remedy("Leave it out."));
  }
  settings.task = card.objective.task;
  return settings.task == Task::classify ? std::vector<std::string>() : card.classes;
}

void require_targets(const Request& request, Splits& data) {
  const Task task = settings_of(request).data.task;
  if (request.is_for(inferring) || task == Task::classify) return;
  const std::vector<ImageSet*> sets = data.sets();
  if (!sets.empty() &&
      std::ranges::all_of(sets, [&](const ImageSet* set) { return set->task == task; }))
    return;
  fail_usage(for_option("task", name_of(task)), "these images have no such targets.",
             Remedy("Give --data a table or arrays that hold them."));
}

Splits gather_data(const RunSetup& setup, const Request& request, SetupInputs& inputs) {
  const EventSink& sink = setup.sink;
  DataSettings settings = settings_of(request).data;
  const std::vector<std::string> known_classes =
      request.is_for(inferring) ? adopt_task_of(setup.weights.value(), request, settings)
                                : inputs.earlier_classes;
  if (inputs.data) {
    settle_first_label(*inputs.data, if_set(settings.first_label));
    return std::move(*inputs.data);
  }
  if (!inputs.unlabelled.empty()) {
    ImageSet images = read_unlabelled(inputs.unlabelled, notices_to(sink));
    return {.train = {}, .validation = images, .left_out = std::move(images.left_out)};
  }
  Splits data =
      open_data(settings, request.command(), notices_to(sink), known_classes, inputs.arrays);
  const bool had_all_numbers = data.train && inputs.earlier_classes == data.train->classes;
  if (request.is_for(Command::train) && !request.has("classes") && !had_all_numbers)
    name_classes_by_sparse_ids(data);
  if (request.is_for(Command::predict) && data.validation) forget_labels(*data.validation);
  if (request.is_for(Command::train) && !data.train) {
    fail_data(in_file(data.validation.value().origin),
              "is a validation split, and there is no training split beside it.",
              Remedy("Add one named train."));
  }
  for (const char* option : {"target-accuracy", "eval-at-steps", "patience"}) {
    if (request.has(option) && !data.validation)
      fail_usage("--{} needs validation images.", option, Remedy("Add --val-data or --val-split."));
  }
  return data;
}

std::string pretrained_weights_for(const Request& request) {
  const std::string model = request.text("model").value_or("resnet18");
  if (const auto weights = pretrained_weights_of(model)) return *weights;
  fail_usage(for_option("model", model), "timm has published no weights for it.",
             Remedy("Give --weights, or choose another model, such as resnet50 or convnext_tiny."));
}

/// Replaces the shorthands in --model and --weights by what they stand for.
void spell_out_model(Request& request, bool has_own_architecture) {
  if (has_own_architecture) {
    request.set("model", custom_model);
  } else if (const auto model = request.text("model")) {
    request.set("model", model_named(*model).name);
  }
  if (request.text("weights") == timm_default_weights)
    request.set("weights", pretrained_weights_for(request));
}

/// Returns the median of the starting filters' root mean squares.
double filter_size_of(const RunSetup& setup) {
  std::vector<double> sizes;
  for (const Variable& variable : setup.network->variables()) {
    if (variable.kind != Variable::Kind::filter || variable.in_head) continue;
    const std::vector<float> values = setup.weights.value().values(variable.name);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    if (std::isnormal(squares))
      sizes.push_back(std::sqrt(squares / static_cast<double>(values.size())));
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

RunFacts facts_of(const RunSetup& setup, bool new_head) {
  const Request& request = setup.request;
  RunFacts facts{setup.data, setup.card, setup.world->size(), setup.device.choice.precision,
                 new_head};
  if (!request.is_for(Command::train) || !setup.weights) return facts;
  facts.can_fit_head =
      new_head && !is_synthetic(setup.data.train.value()) && has_fittable_head(*setup.network);
  // This reads every filter, and only Adam's default rate needs it.
  if (!request.has("lr") && settings_of(request).optimizer.is_adam())
    facts.filter_size = filter_size_of(setup);
  return facts;
}

/// Notes what defines the run: for the other ranks, for resuming, and in the weights' card.
void record_identity(RunSetup& setup) {
  const Request& request = setup.request;
  setup.identity =
      identity_of(setup.settings, setup.data,
                  setup.weights ? std::optional(setup.weights->checksum()) : std::nullopt);
  if (request.has("folds")) {
    std::vector<std::string> measured{"mean", "std", "intensity-range"};
    std::erase_if(measured, [&](const std::string& option) { return request.has(option); });
    setup.identity.inherited[measured_options_key] = join(measured, ",");
  }
  if (!request.is_for(Command::train)) return;
  setup.card.training = {};
  if (setup.settings.saving.no_save) return;
  const auto record_images = [&](const char* split, const ImageSet& set) {
    setup.identity.contents[split] = fingerprint_of(set);
    if (set.array_checksum)
      setup.identity.array_checksums[split] = fmt::format("{:08x}", set.array_checksum());
  };
  record_images(data_key::training, setup.data.train.value());
  if (setup.data.validation) record_images(data_key::validation, *setup.data.validation);
  setup.card.training = record_of_training(setup);
}

/// Returns the files that were found for --weights and --data, which may name only their folders.
std::vector<std::filesystem::path> opened_files(const RunSetup& setup) {
  std::vector<std::filesystem::path> files;
  if (setup.weights) files.emplace_back(setup.weights->origin());
  for (const auto* split : {&setup.data.train, &setup.data.validation}) {
    if (*split) files.emplace_back((*split)->origin);
  }
  return files;
}

void build_network(RunSetup& setup, const Architecture& own, bool new_head) {
  const ModelCard& card = setup.card;
  const ModelSettings model = settings_of(setup.request).model;
  setup.network = std::make_unique<Network>(
      own ? own : model_named(card.model).architecture, card.preprocessing.batch_shape(1),
      std::ssize(card.classes), DropRates{model.dropout, model.drop_path});
  if (model.zero_init_residual) setup.network->zero_residual_scales();
  if (!model.freeze.empty()) setup.network->freeze_through(model.freeze);
  if (!setup.weights) return;
  const std::optional<std::string> misfit = misfit_of(*setup.weights, *setup.network, new_head);
  if (!misfit) return;
  std::vector<std::string> others = models_that_fit(*setup.weights);
  if (std::erase(others, card.model) > 0) others.clear();
  fail_data(in_file(setup.weights->origin()), "does not fit the model {}: {}.", card.model, *misfit,
            others.empty()
                ? Remedy("Check --model, and that the network had no further layers.")
                : Remedy("Give --model {}, which its tensors fit.", join(others, " or ")));
}

/// Warns of the first split whose images the preprocessing would ruin, as it would validation
/// images in other units than the training images.
void warn_of_ruined_pixels(const RunSetup& setup, const Splits& data) {
  const DecodeOptions& decoding = setup.card.preprocessing.decoding;
  using Texts = std::vector<std::string>;
  const auto warnings_about = [&](const std::optional<ImageSet>& set) {
    if (!set || is_synthetic(*set)) return Texts();
    return audit_some_images(*set, decoding).warnings(set->origin, decoding);
  };
  // Without weights, choose_card() has warned of the training images, so they are decoded again
  // only to keep a second warning from following that one.
  Texts texts = setup.weights ? warnings_about(data.train) : Texts();
  if (texts.empty()) texts = warnings_about(data.validation);
  if (!texts.empty() && !setup.weights && !warnings_about(data.train).empty()) return;
  for (const std::string& text : texts) setup.sink(event::Warning{text});
}

/// Other commands count such images in their heading, and predict prints none.
void warn_of_left_out(const Splits& data, const EventSink& sink) {
  for (const LeftOut& entry : data.left_out) {
    sink(event::Warning{fmt::format("left out {}, such as {}: {}.", counted(entry.count, "image"),
                                    entry.example, entry.reason)});
  }
}

/// Chooses --batch-size auto without timing anything: a batch past which the device gains no more
/// speed, or else the largest round one that fits on every rank and in the data.
Index peak_batch_size(const RunSetup& setup) {
  // A larger batch spreads a step's fixed costs, its launches and its update, over more images. On
  // a GPU those are about 1% of a step of 512 ImageNet images. A CPU only needs work for each
  // thread.
  Backend& backend = setup.backend();
  const Index images =
      backend.shares_host_memory() ? std::max<Index>(32, 2 * Index{backend.info().threads}) : 512;
  const Shape image = setup.network->image();
  Index most = std::clamp<Index>(images * 224 * 224 / (image.h * image.w), 2, 4 * images);
  if (setup.data.train)
    most = std::min(
        most, setup.data.train->size() / (setup.world->size() * setup.settings.batch.accumulate));
  // Where nothing fits, the usual check of the smallest batch says so later.
  Index size = std::max(
      largest_batch_that_fits(backend, *setup.network, setup.program_spec(setup.benchmark_passes()),
                              most, backend.available_bytes()),
      std::min<Index>(most, 2));
  for (const std::string& other : setup.world->gather(bytes_of(size)))
    size = std::min(size, number_at<Index>(other));
  // A power of two, or one and a half times one, makes cuDNN's tiles come out whole.
  const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(size)));
  return size >= power + power / 2 ? power + power / 2 : power;
}

/// Returns half of the device's memory that the engine will never need. The rest is for nvJPEG's
/// buffers and for other processes.
Index memory_to_spare(Engine& engine) {
  const Index still_needed =
      bytes_beside_plan(engine.runtime().backend(), engine.network(), engine.spec());
  return std::max<Index>(engine.runtime().backend().available_bytes() - still_needed, 0) / 2;
}

}  // namespace

double RunControl::seconds() const { return seconds_since_process_start() - began_at; }

Index RunSetup::steps_per_epoch() const {
  return data.train ? residua::steps_per_epoch(settings, data.train->size()) : 1;
}

RunSummary RunSetup::summary() const {
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  RunSummary run{card.model,
                 network ? network->parameter_count() : 0,
                 card.preprocessing.batch_shape(settings.batch.size),
                 std::ssize(card.classes),
                 settings.device.precision,
                 device.info(),
                 world->size(),
                 settings.batch.global_size,
                 device.placements};
  run.task = card.objective.task;
  run.new_head = settings.model.new_head;
  run.auto_precision = device.choice.automatic;
  if (network && !settings.model.freeze.empty())
    run.trained_parameters = network->parameter_count(/*with_frozen=*/false);
  if (set && !is_synthetic(*set)) run.data = summarize_data(data, card.classes);
  return run;
}

LoaderOptions RunSetup::loader_options(bool training) const {
  LoaderOptions options{
      .preprocessing = card.preprocessing,
      .sharding = sharding(),
      .augmentation = training ? std::optional(settings.augmentation) : std::nullopt,
      .sampling = settings.data.sampling,
      .seed = static_cast<std::uint64_t>(settings.seed),
      .max_bad_images = if_set(settings.loader.max_bad_images),
      .warn = [tell = sink](
                  const std::string& text) { tell(event::Warning{text, /*of_one_rank=*/true}); },
      .cache_bytes = if_set(settings.loader.ram_cache),
      .decode_ahead = !backend().synchronous(),
      .decoder = decoder.get()};
  Backend* const target = &backend();
  if (bytes_for_images && settings.loader.ram_cache != 0) {
    // Each image of either split gets the same share.
    const Index of_training = data.train ? data.train->size() : 0;
    const Index of_validation = data.validation ? data.validation->size() : 0;
    const Index bytes_each = *bytes_for_images / std::max<Index>(of_training + of_validation, 1);
    options.image_store =
        target->make_image_store(card.preprocessing.batch_shape(settings.batch.size),
                                 bytes_each * (training ? of_training : of_validation));
  }
  if (target->queues_readbacks()) {
    options.device_idle_seconds = [target] { return target->idle_seconds(); };
  } else if (!target->synchronous()) {
    options.before_waiting = [target, training] {
      // A GPU's training step includes waiting for the other ranks.
      const ActivityScope doing(target->world(),
                                training ? Activity::waiting : Activity::unbounded);
      target->synchronize();
    };
  }
  return options;
}

std::vector<Pass> RunSetup::benchmark_passes() const {
  if (!settings.bench.forward_only) return {Pass::training};
  if (weights) return {Pass::inference};
  return {Pass::inference, Pass::calibration};
}

ProgramSpec RunSetup::program_spec(std::vector<Pass> passes) const {
  const RankSettings& ranks = settings.ranks;
  ProgramSpec spec{
      .passes = std::move(passes),
      .precision = settings.device.precision,
      .batch_size = settings.batch.size,
      .statistics = card.preprocessing.statistics,
      .parallel = {ranks.gradients == Gradients::own ? 1 : world->size(), settings.batch.accumulate,
                   ranks.sync_bn, ranks.compression, ranks.bucket_size, world->rank()},
      .pixel_type = card.preprocessing.decoding.type};
  if (!spec.trains()) return spec;
  spec.update = update_of(settings, steps_per_epoch());
  spec.objective = card.objective;
  spec.targets.smoothing = settings.loss.label_smoothing;
  if (!settings.loss.class_weights.empty())
    spec.targets.class_weights = class_weights_of(settings.loss.class_weights, data.train.value());
  spec.seed = static_cast<std::uint64_t>(settings.seed);
  spec.counts_hits = settings.loss.train_accuracy;
  if (ranks.gradients == Gradients::sum) spec.sum_ranks();
  return spec;
}

Engine RunSetup::make_part(const Network& part, Pass pass) const {
  Engine engine(backend(), part, program_spec({pass}));
  load_weights(engine, weights.value(), settings.model.new_head);
  return engine;
}

Engine RunSetup::make_engine(std::vector<Pass> passes, const Network* part) {
  Engine engine(backend(), part != nullptr ? *part : *network, program_spec(std::move(passes)));
  if (!weights || settings.model.new_head) initialize_weights(engine, settings.seed);
  if (weights) load_weights(engine, *weights, settings.model.new_head);
  weights.reset();
  broadcast_state(engine);
  if (!backend().shares_host_memory()) bytes_for_images = memory_to_spare(engine);
  return engine;
}

RunSetup set_up_run(const Request& request, const EventSink& sink, SetupInputs inputs) {
  RunSetup setup{
      .request = request, .world = inputs.world, .sink = sink, .control = inputs.control};
  setup.weights = std::move(inputs.weights);
  Request& asked = setup.request;
  spell_out_model(asked, inputs.architecture != nullptr);
  check_request(asked);
  if (asked.is_for(Command::eval) && !asked.has("data") && !inputs.data && !inputs.arrays.data)
    fail_usage("--data is missing.", Remedy("Give the labelled images to score."));
  setup.device =
      open_rank_device(asked, *setup.world, sink, inputs.local_rank, inputs.earlier_precision);
  setup.world->leader_first([&] {
    if (const auto file = asked.text("weights"); file && !setup.weights)
      setup.weights = open_weights(*file, notices_to(sink));
    setup.data = gather_data(setup, asked, inputs);
    require_targets(asked, setup.data);
  });
  setup.world->on_leader([&] { refuse_overwriting(asked, opened_files(setup)); });

  setup.card = choose_card(asked, setup.data, setup.weights, warnings_to(sink));
  if (inputs.earlier_preprocessing)
    setup.card.preprocessing = with_given_options(*inputs.earlier_preprocessing, asked);
  std::ranges::move(describe_input(asked, setup.card.preprocessing, setup.weights),
                    std::back_inserter(setup.data.remarks));
  const bool new_head = setup.weights && !asked.is_for(inferring) &&
                        choose_head(asked, setup.data, *setup.weights, setup.card);
  if (setup.weights && !new_head) require_head(*setup.weights);
  adopt_card_classes(setup, new_head, inputs.earlier_classes);
  if (setup.weights || asked.is_for(Command::train)) warn_of_ruined_pixels(setup, setup.data);
  if (asked.is_for(Command::predict)) warn_of_left_out(setup.data, sink);
  if (!asked.is_for(Command::data_bench | Command::data_preview))
    build_network(setup, inputs.architecture, new_head);

  const RunFacts facts = facts_of(setup, new_head);
  setup.settings = resolve_settings(asked, facts);
  if (asked.is_auto("batch-size")) {
    asked.set("batch-size", peak_batch_size(setup));
    setup.settings = resolve_settings(asked, facts);
  }
  const RunSettings& settings = setup.settings;
  if (setup.network)
    std::ignore = select_variables(*setup.network, settings.optimizer.no_decay, "no-decay");
  record_identity(setup);
  check_ranks_agree(setup);

  if (asked.has("trace")) start_timeline(*setup.world);
  const bool reads_images = setup.summary().data || asked.is_for(Command::predict);
  if (settings.loader.decoder == Decoder::gpu && reads_images && !asked.has("plan-for"))
    setup.decoder =
        setup.backend().make_decoder(setup.card.preprocessing.batch_shape(settings.batch.size));
  return setup;
}

ImageSet open_images_to_predict(const RunSetup& setup, const Request& request, SetupInputs inputs) {
  Splits data = gather_data(setup, request, inputs);
  if (!data.validation) fail_usage("no images were given.", Remedy("Add files or folders."));
  warn_of_ruined_pixels(setup, data);
  warn_of_left_out(data, setup.sink);
  return std::move(*data.validation);
}

}  // namespace residua
