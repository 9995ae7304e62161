#include "config/defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "config/specs.h"
#include "data/classes.h"
#include "data/survey.h"
#include "data/synthetic.h"
#include "models/catalog.h"
#include "weights/tensor_names.h"
#include "weights/variables.h"

namespace residua {
namespace {

/// Up to this side, images get the CIFAR networks and defaults rather than ImageNet's.
constexpr Index small_image_side = 64;

bool is_small(const Preprocessing& input) {
  return std::max(input.height, input.width) <= small_image_side;
}

/// Holds settings while their defaults are chosen.
struct Resolver {
  explicit Resolver(const Request& asked) : request(asked) {
    for (const Option& option : all_options()) {
      const auto text = request.text(option.name);
      if (!text || (option.has(trait::takes_auto) && text == "auto")) continue;
      option.assign(s, *text);
      given_members.push_back(option.member_in(s));
    }
    const bool loads_only = request.is_for(Command::data_bench | Command::data_preview);
    if (request.is_for(Command::bench) || loads_only) choose(s.length.steps, loads_only ? 100 : 10);
    choose(s.bench.untimed_steps, loads_only ? 10 : 2);
    choose(s.verdict.tolerance, request.is_for(Command::compare) ? 0.05 : 0.1);
    if (request.has("watch")) choose(s.monitor.interval, s.monitor.watch);
    // Only training meets an image again, and a benchmark should not unless it is told to.
    if (!request.is_for(Command::train)) choose(s.loader.ram_cache, 0);
  }

  [[nodiscard]] bool given(const auto& member) const {
    return std::ranges::count(given_members, &member) > 0;
  }

  /// Sets a member of `s`, unless the user gave its option.
  template <class T>
  void choose(T& member, const std::type_identity_t<T>& value) {
    if (!given(member)) member = value;
  }

  const Request& request;
  RunSettings s = table_defaults();
  std::vector<const void*> given_members;
};

Augment usual_augment(const ImageSet& set, const Preprocessing& input) {
  if (!is_small(input)) return Augment::imagenet;
  // Such sets mostly hold digits and letters, which must not be mirrored.
  const bool like_mnist = set.kind == SetKind::idx_files || set.kind == SetKind::bundled_sample ||
                          (set.numbering && input.channels == 1);
  return like_mnist ? Augment::none : Augment::crop_flip;
}

/// Sets the size, the crop and the interpolation that the model was designed for.
void take_geometry_of(const Model& model, Preprocessing& input) {
  input.height = input.width = model.image_size;
  if (!model.timm) return;
  input.crop_ratio = model.timm->crop_ratio;
  input.interpolation = model.timm->bicubic ? Interpolation::bicubic : Interpolation::bilinear;
}

/// Says what was assumed of a bare state_dict, if its tensors leave room for a mistake.
void warn_of_lookalikes(const SafetensorsFile& weights, const ModelCard& card, const Warn& warn) {
  const std::string& lookalikes = landmarks_in(weights).lookalikes;
  if (has_card(weights) || lookalikes.empty()) return;
  const PixelStatistics& statistics = card.preprocessing.statistics;
  warn(fmt::format(
      "{} does not say what it is, so it is taken for {}, with --mean {} and --std {}. Check "
      "those, and that it is none of {}, which have the same tensors and would predict wrongly.",
      weights.origin(), card.model, fmt::join(statistics.mean, ","),
      fmt::join(statistics.deviation, ","), lookalikes));
}

ModelCard card_from_weights(const RunSettings& asked, const SafetensorsFile& weights) {
  ModelCard card = read_card(weights);
  Preprocessing& input = card.preprocessing;
  if (asked.model.name.empty() && card.model.empty()) {
    const std::vector<std::string> fitting = models_that_fit(weights);
    fail_usage(in_file(weights.origin()), "does not say which model it is.",
               fitting.empty()
                   ? Remedy("Add --model, such as --model resnet50.")
                   : Remedy("Add --model {}, which its tensors fit.", join(fitting, " or ")));
  }
  if (asked.model.name.empty() && find_model(card.model) == nullptr) {
    fail_data(in_file(weights.origin()), "holds the model \"{}\", which is not built in.",
              card.model,
              Remedy("Load it through the library, with the definition that trained it."));
  }
  if (const Model* model = find_model(asked.model.name); model != nullptr && card.model.empty()) {
    take_geometry_of(*model, input);
    if (model->timm) input.statistics = model->timm->statistics;
    if (is_small(input)) input.crop_ratio = 1;
  }
  if (if_set(asked.images.channels).value_or(input.channels) != input.channels) {
    fail_data(in_file(weights.origin()), "takes {} channels, and images are converted to that.",
              input.channels, Remedy("Leave out --channels."));
  }
  card.model = if_set(asked.model.name).value_or(card.model);
  return card;
}

std::vector<std::string> choose_classes(const ModelSettings& asked, const ImageSet& set) {
  const Index found = std::ssize(set.classes);
  const Index wanted = if_set(asked.classes).value_or(found);
  if (!set.numbering && found > wanted) {
    fail_data(in_file(set.origin), "has {} classes, so some labels are past --classes {}.", found,
              wanted, Remedy("Raise it or leave it out."));
  }
  std::vector<std::string> classes =
      numbered_classes(wanted, set.numbering.value_or(Numbering{}).first);
  std::copy_n(set.classes.begin(), std::min(found, wanted), classes.begin());
  return classes;
}

ModelCard card_from_data(const Request& request, const ImageSet& set, const Warn& warn) {
  const RunSettings asked = settings_of(request);
  const DecodeOptions decoding = with_given_options({}, request).decoding;
  const Survey survey = survey_images(set, decoding);
  for (const std::string& text : survey.audit.warnings(set.origin, decoding)) warn(text);
  const bool small = if_set(asked.images.size).value_or(survey.longest_side) <= small_image_side;
  const char* usual_model = small && request.is_for(Command::train) ? "resnet20" : "resnet50";

  ModelCard card{
      if_set(asked.model.name).value_or(usual_model), choose_classes(asked.model, set), {}};
  Preprocessing& input = card.preprocessing;
  input.height = input.width = small ? 32 : 224;
  if (const Model* model = find_model(card.model)) take_geometry_of(*model, input);
  if (small && survey.common_height > 0) {
    input.height = survey.common_height;
    input.width = survey.common_width;
  }
  input = with_given_options(input, request);
  input.channels = if_set(asked.images.channels).value_or(survey.has_colour ? 3 : 1);
  input.statistics = input.channels == 3 ? survey.rgb : survey.grey;
  // Random crops make things look larger, and validation must see them at that scale too.
  const Augment crop = request.has("augment") ? asked.augmentation.crop : usual_augment(set, input);
  if (crop != Augment::imagenet) input.crop_ratio = 1;
  return card;
}

ModelCard card_for_synthetic_images(const RunSettings& asked) {
  const Model& model = model_named(if_set(asked.model.name).value_or("resnet50"));
  ModelCard card{
      model.name, numbered_classes(if_set(asked.model.classes).value_or(model.classes)), {}};
  take_geometry_of(model, card.preprocessing);
  card.preprocessing.channels = if_set(asked.images.channels).value_or(3);
  return card;
}

void resolve_input(Resolver& r, const RunFacts& facts) {
  const Preprocessing& input = facts.card.preprocessing;
  r.s.images = {input.height == input.width ? input.height : unset,
                input.channels,
                input.interpolation,
                input.crop_ratio,
                !input.decoding.exif,
                input.decoding.intensity_range.value_or(IntensityRange{}),
                input.statistics.mean,
                input.statistics.deviation,
                input.decoding.bands,
                input.decoding.background};
  if (!facts.data.train) return;
  Augmentation& augmentation = r.s.augmentation;
  r.choose(augmentation.crop, usual_augment(*facts.data.train, input));
  r.choose(augmentation.flip, augmentation.crop == Augment::none ? Flip::none : Flip::horizontal);
  if (input.height == input.width) r.choose(augmentation.pad, input.height / 8);
  if (r.s.loader.decoder == Decoder::gpu && !augmentation.only_crops()) {
    fail_usage("--decode gpu crops and flips, but does not jitter, erase, mix or auto-augment.",
               Remedy("Use --decode cpu."));
  }
}

void resolve_batch(Resolver& r, const RunFacts& facts) {
  BatchSettings& batch = r.s.batch;
  const Splits& data = facts.data;
  const Index parts = facts.ranks * batch.accumulate;
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  r.choose(batch.size, std::clamp<Index>(set ? set->size() / parts : max_batch_size, 1,
                                         is_small(facts.card.preprocessing) ? 128 : 32));
  if (r.given(batch.global_size)) {
    if (batch.global_size % parts != 0) {
      fail_usage(for_option("global-batch-size", batch.global_size),
                 "does not divide into {} batches, one for each rank and --accumulate.", parts,
                 Remedy("Choose a multiple of {}.", parts));
    }
    batch.size = batch.global_size / parts;
  }
  if (!data.train && set) batch.size = std::min(batch.size, divide_up(set->size(), facts.ranks));
  batch.global_size = batch.size * parts;
  if (data.train && data.train->size() < batch.global_size) {
    fail_data(in_file(data.train->origin), "has {} images, fewer than one batch of {}{}.",
              data.train->size(), batch.global_size, parts > 1 ? " over all ranks" : "",
              Remedy("Lower --batch-size or add images."));
  }
}

void resolve_optimizer(Resolver& r, bool small) {
  OptimizerSettings& o = r.s.optimizer;
  if (o.is_adam() && o.momentum == 1)
    fail_usage(for_option("momentum", 1), "Adam would never move.",
               Remedy("Give less, such as 0.9."));
  const bool lars = o.kind == OptimizerKind::lars;
  r.choose(o.beta2, o.is_adam() ? 0.999 : 0.99);
  r.choose(o.epsilon, lars ? 1e-7 : 1e-8);
  r.choose(o.lr_in_momentum, lars);
  r.choose(o.no_decay, lars || o.kind == OptimizerKind::adamw ? "norm,bias" : "");
  r.choose(o.weight_decay, small ? 5e-4 : 1e-4);
  if (o.kind == OptimizerKind::adamw) r.choose(o.weight_decay, 0.01);
}

double usual_rate(const OptimizerSettings& optimizer, bool small, double batch) {
  if (optimizer.is_adam()) return 1e-3;
  // RMSprop's momentum makes its steps ten times as long as Adam's.
  if (optimizer.kind == OptimizerKind::rmsprop) return 1e-4;
  // MLPerf's reference uses 10 at batch 4,096, and roughly the root of the batch below.
  if (optimizer.kind == OptimizerKind::lars) return 10 * std::sqrt(batch / 4096);
  // He et al. 2015 use 0.1 at batch 128 on CIFAR and at batch 256 on ImageNet.
  return 0.1 * batch / (small ? 128 : 256);
}

void resolve_schedule(Resolver& r, const ImageSet& set, bool small) {
  LengthSettings& length = r.s.length;
  // Six epochs of the bundled sample take about a minute on two cores.
  if (!r.given(length.steps)) r.choose(length.epochs, set.kind == SetKind::bundled_sample ? 6 : 10);
  // An option that its alternative replaces gets no value, so that config.yaml never has both.
  if (r.given(length.eval_at_steps)) length.eval_every = 0;

  ScheduleSettings& rate = r.s.schedule;
  const Index batch = if_set(rate.scale_lr).value_or(r.s.batch.global_size);
  const double from_scratch = usual_rate(r.s.optimizer, small, static_cast<double>(batch));
  r.choose(rate.lr, r.s.model.weights.empty() ? from_scratch : from_scratch / 10);
  r.choose(rate.decay,
           r.s.optimizer.kind == OptimizerKind::lars ? Decay::polynomial : Decay::cosine);
  const Index epoch_steps = steps_per_epoch(r.s, set.size());
  const double epochs =
      static_cast<double>(total_steps(length, epoch_steps)) / static_cast<double>(epoch_steps);
  const bool cycles = rate.decay == Decay::one_cycle;
  r.choose(rate.warmup_epochs, cycles ? 0.3 * epochs : std::min(epochs / 10, 5.0));
  // PyTorch's OneCycleLR starts and ends at these rates.
  const double cycle_start = cycles ? rate_scale(r.s) * rate.lr / 25 : 0;
  r.choose(rate.warmup_lr, cycle_start);
  r.choose(rate.final_lr, cycle_start / 1e4);
  if (r.given(rate.decay_rates)) {
    if (r.given(rate.decay_factor) || rate.decay_epochs.size() != rate.decay_rates.size()) {
      fail_usage(
          "--decay-rates takes the place of --decay-factor, with a rate for each of "
          "--decay-epochs.",
          Remedy("Give as many of both."));
    }
    rate.decay_factor = unset;
  }
  if (rate.decay != Decay::exponential) return;
  r.choose(rate.decay_epochs, {epochs / 3});
  if (rate.decay_epochs.size() > 1)
    fail_usage(for_option("decay-epochs"), "an exponential schedule has one period.",
               Remedy("Give one number."));
}

void refuse_options_without_effect(const Resolver& r, bool has_training_images) {
  for (const Option& option : all_options()) {
    if (!r.request.has(option.name) || option.in_effect(r.s)) continue;
    // A benchmark on noise takes any augmentation's options, and ignores them all.
    if (!has_training_images && option.applies_to(Command::data_preview)) continue;
    const Option* cause = &option;
    while (!option_named(cause->owner).in_effect(r.s)) cause = &option_named(cause->owner);
    fail_usage("--{} belongs to {}.", option.name, cause->owner_text(),
               Remedy("Choose that, or leave it out."));
  }
}

}  // namespace

RunSettings settings_of(const Request& request) { return Resolver(request).s; }

void check_request(const Request& request) {
  const RunSettings s = settings_of(request);
  const auto refuse_if = [](bool conflict, Format<> cause) {
    if (conflict) raise_problem({ErrorKind::usage, {}, Wording(cause), Remedy("Leave one out.")});
  };
  refuse_if(request.has("batch-size") && request.has("global-batch-size"),
            "--batch-size and --global-batch-size say the same thing.");
  refuse_if(s.batch.accumulate > 1 && s.bench.forward_only,
            "--accumulate adds up gradients, and --forward-only has none.");
  refuse_if(s.ranks.gradients == Gradients::own &&
                (s.ranks.sync_bn || s.optimizer.kind == OptimizerKind::kfac),
            "--gradients own keeps the ranks apart, and --sync-bn and K-FAC join them.");
  refuse_if(s.saving.no_save && (request.has("out") || request.has("checkpoint-every") ||
                                 request.has("time-limit")),
            "--no-save leaves nothing for --out, --checkpoint-every or --time-limit to do.");
  refuse_if(request.has("eval-every") && request.has("eval-at-steps"),
            "--eval-every and --eval-at-steps both say when to score.");
  refuse_if(request.has("weights") && s.model.zero_init_residual,
            "--zero-init-residual is for new weights, and --weights gives trained ones.");
  if (request.is_auto("batch-size") && !request.is_for(Command::bench))
    fail_usage("--batch-size auto is only for bench, and so is the recipe peak.",
               Remedy("Give a number."));
  if (s.images.channels == 2)
    fail_usage(for_option("channels", 2), "expected 1 for grey or 3 for colour.");
  if (!request.has("weights") && (request.has("freeze") || s.model.new_head)) {
    fail_usage("--freeze and --new-head are for fine-tuning.",
               Remedy("Add --weights, such as --weights hf:timm/resnet18.a1_in1k."));
  }
  if (request.is_for(inferring) && !request.has("weights"))
    fail_usage("--weights is missing.", Remedy("Give the model.safetensors that train wrote."));
  if (s.loader.ram_cache > 0 && s.loader.ram_cache > available_memory_bytes()) {
    fail_usage(for_option("ram-cache"), "{} is more than the {} that is available.",
               format_bytes(s.loader.ram_cache), format_bytes(available_memory_bytes()),
               Remedy("Lower it."));
  }
}

PrecisionChoice choose_precision(const Request& request, const Backend& backend,
                                 std::optional<Precision> earlier) {
  const DeviceSettings asked = settings_of(request).device;
  const bool gpu = !backend.shares_host_memory();
  // --allow-tf32 speaks of fp32, so whoever gives it alone means fp32.
  const bool left_open = !request.has("precision") && !asked.allow_tf32;
  const bool automatic =
      request.is_auto("precision") || (left_open && gpu && request.is_for(Command::train));
  Precision precision = automatic ? backend.fastest_precision() : asked.precision;
  if (asked.allow_tf32 && precision == Precision::fp32 && gpu && backend.supports(Precision::tf32))
    precision = Precision::tf32;
  if ((automatic || left_open) && earlier && earlier != precision && backend.supports(*earlier))
    return {*earlier, false};
  if (!backend.supports(precision)) {
    fail_usage(for_option("precision", name_of(precision)),
               "the {} device, {}, cannot compute in it.", backend.info().kind, backend.info().name,
               Remedy("Use --precision auto."));
  }
  return {precision, automatic};
}

Preprocessing with_given_options(Preprocessing base, const Request& request) {
  const Resolver r(request);
  const ImageSettings& images = r.s.images;
  if (r.given(images.size)) base.height = base.width = images.size;
  if (r.given(images.crop_ratio)) base.crop_ratio = images.crop_ratio;
  if (r.given(images.mean)) base.statistics.mean = images.mean;
  if (r.given(images.deviation)) base.statistics.deviation = images.deviation;
  if (r.given(images.interpolation)) base.interpolation = images.interpolation;
  if (r.given(images.ignore_exif)) base.decoding.exif = !images.ignore_exif;
  if (r.given(images.intensity_range)) base.decoding.intensity_range = images.intensity_range;
  if (r.given(images.bands)) base.decoding.bands = images.bands;
  if (r.given(images.background)) base.decoding.background = images.background;
  return base;
}

ModelCard choose_card(const Request& request, const Splits& data,
                      const std::optional<SafetensorsFile>& weights, const Warn& warn) {
  ModelCard card;
  if (weights) {
    card = card_from_weights(settings_of(request), *weights);
  } else if (data.train && !is_synthetic(*data.train)) {
    card = card_from_data(request, *data.train, warn);
  } else {
    card = card_for_synthetic_images(settings_of(request));
  }
  card.preprocessing = with_given_options(card.preprocessing, request);
  if (weights) warn_of_lookalikes(*weights, card, warn);
  return card;
}

std::vector<std::string> models_that_fit(const SafetensorsFile& weights) {
  const Index channels = read_card(weights).preprocessing.channels;
  std::vector<std::string> names;
  for (const Model& model : built_in_models()) {
    const Network network(model.architecture, {1, model.image_size, model.image_size, channels}, 1);
    if (!misfit_of(weights, network, /*but_head=*/true)) names.push_back(model.name);
  }
  return names;
}

ClassOwner owner_of_classes(const Request& request, const ModelCard& card,
                            const std::string& name) {
  const DataSettings asked = settings_of(request).data;
  return {.name = name,
          .anonymous = !card.classes_are_named,
          .given_order = asked.class_order,
          .usual_order = card.class_order,
          .takes_numbered_folders = request.is_for(Command::eval),
          .first_label = if_set(asked.first_label)};
}

bool choose_head(const Request& request, const Splits& data, const SafetensorsFile& weights,
                 ModelCard& card) {
  const ModelSettings asked = settings_of(request).model;
  const bool labelled = data.train && !is_synthetic(*data.train);
  const std::vector<std::string> wanted =
      labelled ? choose_classes(asked, *data.train)
               : numbered_classes(if_set(asked.classes)
                                      .value_or(has_head(weights) ? std::ssize(card.classes)
                                                                  : Index{imagenet_classes}));
  bool fits = wanted.size() == card.classes.size() && has_head(weights);
  ClassMatch match;
  if (fits && labelled) {
    ImageSet trial = *data.train;
    fits = !data_error_from(
        [&] { match = adopt_classes(trial, card.classes, owner_of_classes(request, card, "")); });
  }
  if (request.has("new-head") ? !asked.new_head : fits) {
    // Weights that do not name their classes take the data's names.
    if (fits && !card.classes_are_named && labelled && !data.train->numbering &&
        match.names != card.classes) {
      card.classes = match.names;
      card.classes_are_named = true;
    }
    return false;
  }
  card.classes = wanted;
  card.classes_are_named = true;
  return true;
}

RunSettings resolve_settings(const Request& request, const RunFacts& facts) {
  Resolver r(request);
  r.s.model.name = facts.card.model;
  r.s.model.new_head = facts.new_head;
  r.s.device.precision = facts.precision;
  const bool small = is_small(facts.card.preprocessing);
  resolve_input(r, facts);
  resolve_batch(r, facts);
  resolve_optimizer(r, small);
  if (request.is_for(Command::train)) {
    resolve_schedule(r, facts.data.train.value(), small);
  } else {
    r.choose(r.s.schedule.lr, 0.001);
  }
  refuse_options_without_effect(r, facts.data.train.has_value());
  return r.s;
}

}  // namespace residua
