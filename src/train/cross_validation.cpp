#include "train/cross_validation.h"

#include <cmath>

#include "base/binary.h"
#include "base/error.h"
#include "base/signals.h"
#include "config/config_file.h"

namespace residua {
namespace {

/// Returns the names and values of the options in a cross-validation's folder, if it is one.
std::string packed_options_in(const RunFolder& folder) {
  if (std::error_code ignored; !std::filesystem::exists(folder.folds_options(), ignored)) return "";
  if (as_text(InputFile(folder.folds_options(), ErrorKind::usage).read(0, 10)) != "# Residua ") {
    fail_usage(for_option("out", folder.path.string()), "{} exists, and Residua did not write it.",
               folder.folds_options().string(),
               Remedy("Choose another folder, or move that file away."));
  }
  const Request saved = read_config_file(folder.folds_options(), Command::train);
  std::vector<std::string> fields;
  for (const Option& option : all_options()) {
    if (const auto value = saved.text(option.name))
      fields.insert(fields.end(), {option.name, *value});
  }
  return pack_strings(fields);
}

void save_options(const Request& request, const RunFolder& folder) {
  create_folder(folder.path, "out");
  write_file_atomically(folder.folds_options(), {inherited_options_as_yaml(request)});
}

/// Fixes the global batch, so that later folds get the first one's on any number of ranks. A batch
/// that was cut down to fit a tiny set may not fit the next fold, and is left open.
void fix_global_batch(Request& request, const RunSetup& first) {
  const Index batch = first.settings.batch.global_size;
  if (!request.has("batch-size") && 2 * batch > first.data.train.value().size()) return;
  request.erase("batch-size");
  request.set("global-batch-size", batch);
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
  const std::vector<std::string> fields = unpack_strings(world.from_leader([&] {
    if (!out) return std::string();
    if (asks_for_all && !RunFolder{*out}.checkpoint_steps().empty()) {
      fail_usage(for_option("out", *out), "already holds a single run.",
                 Remedy("Choose another folder for the folds."));
    }
    return packed_options_in({*out});
  }));
  if (!asks_for_all && fields.empty()) return std::nullopt;
  if (request.has("fold")) {
    fail_usage(for_option("out", out.value()), "holds all folds of a cross-validation.",
               Remedy("Leave out --fold, or give the fold's own folder."));
  }
  Request merged(Command::train);
  for (std::size_t i = 0; i < fields.size(); i += 2) merged.set(fields[i], fields[i + 1]);
  merged.override_with(request);
  merged.other_inputs = request.other_inputs;
  check_request(merged);
  if (merged.text("val-images") == "0")
    fail_usage(for_option("val-images", 0), "leaves --folds nothing to score.",
               Remedy("Leave it out."));
  if (!out && !settings_of(merged).saving.no_save)
    merged.set("out", world.broadcast("runs/" + new_run_name() + "-folds"));
  return merged;
}

CrossValidation cross_validate(Request request, const EventSink& sink, World& world,
                               const std::function<void(const CrossValidation&)>& on_fold) {
  CrossValidation result{{request.text("out").value_or("")}, settings_of(request).data.folds};
  const RunFolder& folder = result.folder;
  const bool saves = !folder.path.empty();
  for (Index fold = 1; fold <= result.folds; ++fold) {
    on_fold(result);
    Request one = request;
    one.set("fold", fold);
    if (saves) one.set("out", folder.fold(fold).path.string());
    RunSetup setup = set_up_training(one, sink, {.world = &world});
    if (fold == 1) fix_global_batch(request, setup);
    // Once the first fold has a checkpoint, it must accept new options before they are saved.
    world.on_leader([&] {
      if (saves && folder.fold(1).checkpoint_steps().empty()) save_options(request, folder);
    });
    const TrainingOutcome& outcome = result.runs.emplace_back(run_training(setup));
    if (saves && fold == 1) world.on_leader([&] { save_options(request, folder); });
    require_learning(outcome);
    std::array stops{stop_requested() ? 1.0 : 0.0};
    world.sum(stops);
    if (!outcome.finished || stops[0] > 0) break;
  }
  return result;
}

}  // namespace residua
