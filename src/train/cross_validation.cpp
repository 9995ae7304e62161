#include "train/cross_validation.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "train/claimed_folder.h"
#include "train/overwriting.h"

namespace residua {
namespace {

/// Returns the value of --folds of the cross-validation that `folder` holds, or else empty text.
std::string folds_in(const RunFolder& folder) {
  if (!folder.checkpoint_steps().empty()) return "";
  auto first = newest_checkpoint(folder.fold(1), [](const std::string& /*text*/) {});
  return first ? first->notes.identity.inherited["folds"] : "";
}

/// Returns what the other folds are to have in common with the first.
RunIdentity shared_by_folds(const RunSetup& first) {
  RunIdentity shared = first.identity;
  for (const std::string_view key : split(shared.inherited[measured_options_key], ','))
    shared.compared.erase(std::string(key));
  for (const char* key : {data_key::training, data_key::validation}) shared.compared.erase(key);
  // A batch that was cut down to fit a tiny set may not fit the next fold.
  if (first.settings.batch.global_size + first.settings.batch.accumulate * first.world->size() >
      first.data.train.value().size())
    shared.compared.erase("global-batch-size");
  return shared;
}

/// Folds that were trained one by one may have been given other flags, and their mean would then
/// describe no model.
void refuse_unlike_fold(const RunIdentity& shared, const RunSetup& setup) {
  RunIdentity::Values own;
  for (const auto& [key, value] : shared.compared) {
    const auto found = setup.identity.compared.find(key);
    own[key] = found == setup.identity.compared.end() ? "" : found->second;
    // These defaults follow the number of steps, which differs a little between folds.
    const bool follows_steps =
        key == "lr" || key.starts_with("warmup-") || key == "final-lr" || key == "decay-epochs";
    const double ratio = parse_real(own[key]).value_or(0) / parse_real(value).value_or(0);
    if (follows_steps && ratio > 0.8 && ratio < 1.25) own[key] = value;
  }
  const auto difference = first_difference(shared.compared, own);
  if (!difference) return;
  fail_usage("the folds differ: {}.",
             difference->describe("in fold 1", fmt::format("in fold {}", setup.settings.data.fold)),
             Remedy("Remove the fold that is wrong, and give the flags of the others. If only some "
                    "were extended, add --extend and the new length."));
}

}  // namespace

std::vector<Scores> CrossValidation::scores() const {
  std::vector<Scores> all;
  for (const TrainingOutcome& run : runs) {
    if (run.finished) all.push_back(run.progress.last_epoch.validation.value());
  }
  return all;
}

std::map<Metric, Spread> spread_over(const std::vector<Scores>& folds) {
  std::map<Metric, Spread> spreads;
  const auto count = static_cast<double>(folds.size());
  for (const MetricInfo& info : all_metrics()) {
    const auto has_it = [&](const Scores& fold) { return fold.metrics.contains(info.metric); };
    if (count < 2 || !std::ranges::all_of(folds, has_it)) continue;
    Spread& spread = spreads[info.metric];
    for (const Scores& fold : folds) spread.mean += fold.metrics.at(info.metric) / count;
    for (const Scores& fold : folds)
      spread.deviation += std::pow(fold.metrics.at(info.metric) - spread.mean, 2);
    spread.deviation = std::sqrt(spread.deviation / (count - 1));
  }
  return spreads;
}

std::optional<Request> request_for_folds(Request request, World& world) {
  name_folder_for_restarts(request);
  const std::optional<std::string> out = request.text("out");
  const bool asks_for_all = request.has("folds") && !request.has("fold");
  const std::string earlier_folds = world.from_leader([&] {
    if (!out) return std::string();
    if (asks_for_all && !RunFolder{*out}.checkpoint_steps().empty()) {
      fail_usage(for_option("out", *out), "already holds a single run.",
                 Remedy("Choose another folder for the folds."));
    }
    return folds_in({*out});
  });
  if (!asks_for_all && earlier_folds.empty()) return std::nullopt;
  if (request.has("fold")) {
    fail_usage(for_option("out", out.value()), "holds all folds of a cross-validation.",
               Remedy("Leave out --fold, or give the fold's own folder."));
  }
  if (!asks_for_all) request.set("folds", earlier_folds);
  check_request(request);
  if (request.text("val-images") == "0")
    fail_usage(for_option("val-images", 0), "leaves --folds nothing to score.",
               Remedy("Leave it out."));
  if (!out && !settings_of(request).saving.no_save)
    request.set("out", world.broadcast("runs/" + new_run_name() + "-folds"));
  if (out) {
    world.on_leader([&] {
      refuse_overwriting(
          request, {},
          {{for_option("out", *out), RunFolder{*out}.folds_result(), OutputKind::result}});
    });
  }
  return request;
}

CrossValidation cross_validate(const Request& request, const EventSink& sink, SetupInputs inputs,
                               const std::function<void(const CrossValidation&)>& on_fold) {
  World& world = *inputs.world;
  CrossValidation result{{request.text("out").value_or("")}, settings_of(request).data.folds};
  const bool saves = !result.folder.path.empty();
  RunIdentity shared;
  for (Index fold = 1; fold <= result.folds; ++fold) {
    on_fold(result);
    const RunFolder folder = result.folder.fold(fold);
    const bool has_begun =
        saves &&
        !world.from_leader([&] { return folder.checkpoint_steps().empty() ? "" : "yes"; }).empty();
    Request one = has_begun ? request : with_inherited_options(request, shared, world.size());
    one.other_inputs = request.other_inputs;
    one.set("fold", fold);
    if (saves) one.set("out", folder.path.string());
    if (fold > 1) inputs.earlier_precision = result.runs.front().run.precision;
    RunSetup setup = set_up_training(one, sink, inputs);
    if (fold == 1) shared = shared_by_folds(setup);
    refuse_unlike_fold(shared, setup);
    const TrainingOutcome& outcome = result.runs.emplace_back(run_training(setup));
    require_learning(outcome);
    std::array stops{inputs.control.wants_stop() ? 1.0 : 0.0};
    world.sum(stops);
    if (!outcome.finished || stops[0] > 0) break;
  }
  return result;
}

}  // namespace residua
