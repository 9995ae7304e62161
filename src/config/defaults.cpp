#include "config/defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "config/image_defaults.h"
#include "config/specs.h"
#include "data/classes.h"
#include "data/synthetic.h"
#include "models/catalog.h"
#include "weights/tensor_names.h"
#include "weights/variables.h"

namespace residua {
namespace {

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

ModelCard card_from_weights(const Request& request, const Splits& data,
                            const SafetensorsFile& weights) {
  const RunSettings asked = settings_of(request);
  ModelCard card = read_card(weights);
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
  choose_input_of_weights(request, data, weights, card);
  card.model = if_set(asked.model.name).value_or(card.model);
  return card;
}

std::vector<std::string> choose_classes(const ModelSettings& asked, const ImageSet& set) {
  if (set.task != Task::classify) return set.classes;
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

Objective objective_of(const ImageSet& set) {
  return objective_for(set.task, set.targets, set.targets_per_image());
}

/// A head that was trained for other targets, or for these in other units, is of no use for them.
bool has_like_targets(const ModelCard& card, const std::vector<std::string>& names,
                      const Objective& objective) {
  if (objective.task == Task::classify) return true;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto found = std::ranges::find(card.classes, names[i]);
    if (found == card.classes.end()) return false;
    if (objective.task != Task::regression) continue;
    const TargetScale old = card.objective.scales[found - card.classes.begin()];
    const auto [mean, deviation] = objective.scales[i];
    if (std::abs(mean - old.mean) > old.deviation || deviation > 2 * old.deviation ||
        2 * deviation < old.deviation)
      return false;
  }
  return true;
}

ModelCard card_for_synthetic_images(const Request& request) {
  const RunSettings asked = settings_of(request);
  const Model& model = model_named(if_set(asked.model.name).value_or("resnet50"));
  return {model.name, numbered_classes(if_set(asked.model.classes).value_or(model.classes)),
          input_for_synthetic_images(request, model)};
}

void resolve_batch(Resolver& r, const RunFacts& facts) {
  BatchSettings& batch = r.s.batch;
  const Splits& data = facts.data;
  const Index parts = facts.ranks * batch.accumulate;
  const std::optional<ImageSet>& set = data.train ? data.train : data.validation;
  // Fine-tuning has few images, and needs the steps that a large batch would take from it.
  const bool fine_tunes = r.request.is_for(Command::train) && r.request.has("weights");
  r.choose(batch.size,
           std::clamp<Index>(set ? set->size() / parts : max_batch_size, 1,
                             is_small(facts.card.preprocessing) && !fine_tunes ? 128 : 32));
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
  if (r.request.is_auto("ema")) o.ema = 0.999;
  // The squared error's gradient has no bound, and at SGD's usual rate it grows from step to step.
  r.choose(o.clip_norm, r.s.data.task == Task::regression && o.kind == OptimizerKind::sgd ? 1 : 0);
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

// Adam moves each weight by about its rate, whatever the weight's size, and published filters
// differ tenfold in size. A short run has no time to mend what a high rate breaks, and gets less.
double adam_fine_tuning_rate(double filter_size, Index steps) {
  const double share = std::sqrt(share_of_full_fine_tuning(steps));
  // Two digits are enough, and keep processors that round differently from disagreeing.
  return parse_real(fmt::format("{:.1e}", 0.01 * filter_size * share)).value();
}

void resolve_schedule(Resolver& r, const RunFacts& facts, bool small) {
  const ImageSet& set = facts.data.train.value();
  LengthSettings& length = r.s.length;
  // Six epochs of the bundled sample take about a minute on two cores.
  if (!r.given(length.steps)) r.choose(length.epochs, set.kind == SetKind::bundled_sample ? 6 : 10);
  // An option that its alternative replaces gets no value, so that config.yaml never has both.
  if (r.given(length.eval_at_steps)) length.eval_every = 0;

  ScheduleSettings& rate = r.s.schedule;
  const Index batch = if_set(rate.scale_lr).value_or(r.s.batch.global_size);
  const double from_scratch = usual_rate(r.s.optimizer, small, static_cast<double>(batch));
  const Index epoch_steps = steps_per_epoch(r.s, set.size());
  if (facts.filter_size > 0 && r.s.optimizer.is_adam()) {
    r.choose(rate.lr, adam_fine_tuning_rate(facts.filter_size, total_steps(length, epoch_steps)));
  } else {
    r.choose(rate.lr, r.s.model.weights.empty() ? from_scratch : from_scratch / 10);
  }
  r.choose(rate.decay,
           r.s.optimizer.kind == OptimizerKind::lars ? Decay::polynomial : Decay::cosine);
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

void resolve_objective(Resolver& r, const RunFacts& facts) {
  const Objective& objective = facts.card.objective;
  const Task task = r.s.data.task = objective.task;
  const auto refuse_if = [&](bool senseless, const char* option) {
    if (!senseless) return;
    fail_usage(for_option(option), "has no meaning for --task {}.", name_of(task),
               Remedy("Leave it out."));
  };
  for (const char* option : {"classes", "target-accuracy", "top-k"})
    refuse_if(task != Task::classify && r.request.has(option), option);
  refuse_if(task != Task::classify && r.s.loss.train_accuracy, "train-accuracy");
  refuse_if(task == Task::regression && r.s.loss.label_smoothing > 0, "label-smoothing");
  refuse_if(task == Task::regression && r.s.output.logits, "logits");

  r.choose(r.s.length.best_by, std::string(info_of(objective.deciding_metric()).name));
  std::vector<std::string> criteria{"loss"};
  for (const Metric metric : metrics_of(task, std::ssize(facts.card.classes)))
    criteria.emplace_back(info_of(metric).name);
  if (std::ranges::count(criteria, r.s.length.best_by) == 0) {
    fail_usage(for_option("best-by", r.s.length.best_by), "is not among this run's metrics.",
               Remedy("Give one of {}.", join(criteria, ", ")));
  }

  r.choose(r.s.model.head_init, facts.can_fit_head ? HeadInit::fit : HeadInit::random);
  if (r.s.model.head_init == HeadInit::fit && !facts.can_fit_head) {
    fail_usage(for_option("head-init", "fit"),
               "needs images with labels, and a new, linear last layer of up to 2,048 outputs on "
               "--weights.",
               Remedy("Add --new-head, or leave it out."));
  }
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
  refuse_if(request.has("folds") && !request.has("fold") && request.has("export"),
            "--export writes one model, and --folds trains several.");
  refuse_if(request.has("weights") && s.model.zero_init_residual,
            "--zero-init-residual is for new weights, and --weights gives trained ones.");
  if (const auto extension = std::filesystem::path(s.output.embeddings).extension();
      !extension.empty() && extension != ".npy")
    fail_usage(for_option("embeddings", s.output.embeddings), "is written in NumPy's format.",
               Remedy("Give a name that ends in .npy."));
  if (request.is_auto("batch-size") && !request.is_for(Command::bench))
    fail_usage("--batch-size auto is only for bench, and so is the recipe peak.",
               Remedy("Give a number."));
  check_image_options(request);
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

ModelCard choose_card(const Request& request, const Splits& data,
                      const std::optional<SafetensorsFile>& weights, const Warn& warn) {
  ModelCard card;
  if (weights) {
    card = card_from_weights(request, data, *weights);
  } else if (data.train && !is_synthetic(*data.train)) {
    card = card_from_images(request, *data.train, warn);
    card.classes = choose_classes(settings_of(request).model, *data.train);
    card.objective = objective_of(*data.train);
  } else {
    card = card_for_synthetic_images(request);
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
  const Objective objective = labelled ? objective_of(*data.train) : Objective{};
  const bool same_task = objective.task == card.objective.task;
  if (!same_task && request.text("new-head") == "false") {
    fail_usage(for_option("new-head", "false"), "the head of {} is for --task {}.",
               weights.origin(), name_of(card.objective.task),
               Remedy("Leave it out, or give that task."));
  }
  bool fits = same_task && has_like_targets(card, wanted, objective) &&
              wanted.size() == card.classes.size() && has_head(weights);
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
  card.objective = objective;
  card.classes_are_named = true;
  return true;
}

RunSettings resolve_settings(const Request& request, const RunFacts& facts) {
  Resolver r(request);
  r.s.model.name = facts.card.model;
  r.s.model.new_head = facts.new_head;
  r.s.device.precision = facts.precision;
  const bool small = is_small(facts.card.preprocessing);
  resolve_objective(r, facts);
  resolve_input(r, facts);
  resolve_batch(r, facts);
  resolve_optimizer(r, small);
  if (request.is_for(Command::train)) {
    resolve_schedule(r, facts, small);
  } else {
    r.choose(r.s.schedule.lr, 0.001);
  }
  refuse_options_without_effect(r, facts.data.train.has_value());
  return r.s;
}

}  // namespace residua
