#include "report/json.h"

#include "base/json.h"
#include "bench/statistics.h"
#include "report/documents.h"
#include "report/scores.h"

namespace residua {
namespace {

Json cases_of(const std::vector<Check>& checks) {
  Json cases = Json::array();
  for (const Check& check : checks) {
    cases.push_back({{"name", check.name},
                     {"passed", check.passed()},
                     {"error", check.error},
                     {"tolerance", check.tolerance}});
  }
  return cases;
}

Json energy_fields(const EnergyUse& energy) {
  Json throttling = Json::array();
  for (const auto& reasons : energy.throttling) throttling.push_back(or_null(reasons));
  return {{"joules_per_image", or_null(energy.joules_per_image)}, {"throttling", throttling}};
}

}  // namespace

Json training_fields(const TrainingOutcome& outcome) {
  const Progress& progress = outcome.progress;
  const event::EpochFinished& last = progress.last_epoch;
  const Index open_steps = progress.step - last.step;
  Json json{
      {"finished", outcome.finished},
      {"epochs", last.epoch},
      {"steps", progress.step},
      {"train_loss", open_steps > 0 ? progress.epoch_loss_sum / static_cast<double>(open_steps)
                                    : last.train_loss}};
  json.update(validation_fields(last.validation));
  json.update(Json{
      {"best_val_top1", or_null(progress.best_top1)},
      {"best", progress.best
                   ? Json{{"by", progress.best->criterion},
                          {"value", progress.best->value},
                          {"step", progress.best->step > 0 ? Json(progress.best->step) : Json()}}
                   : Json()},
      {"stopped_by_patience", outcome.ran_out_of_patience},
      {"target_accuracy", or_null(outcome.target_accuracy)},
      {"seconds_to_target", or_null(outcome.seconds_to_target())},
      {"steps_to_target", progress.reached_target ? Json(progress.step) : Json()},
      {"skipped_images", outcome.skipped_images},
      {"skipped_steps", progress.skipped_steps},
      {"images_per_second", outcome.images_per_second()},
      {"images_per_second_per_rank",
       outcome.images_per_second() / static_cast<double>(outcome.run.ranks)},
      {"input_wait_share", outcome.input_wait()},
      {"seconds", outcome.seconds},
      {"out", outcome.saved ? Json(outcome.folder.path.string()) : Json()},
      {"weights", outcome.has_weights ? Json(outcome.folder.last_weights().string()) : Json()}});
  json.update(energy_fields(outcome.energy));
  return json;
}

std::string training_json(const TrainingOutcome& outcome) {
  Json json = document("train", outcome.run);
  json.update(training_fields(outcome));
  return text_of(json);
}

std::string training_json(const TrainingOutcome& outcome, const ToolTiming& timing) {
  // The tool's name comes early, where train/overwriting.cpp looks for it.
  Json json = document("train");
  json["tool"] = timing.tool;
  json.update(document("train", outcome.run));
  json.update(training_fields(outcome));
  const Index steps = std::ssize(timing.step_seconds);
  if (steps == 0) return text_of(json);
  // A long run keeps the means of equal stretches of steps.
  std::vector<double> seconds(std::min<Index>(steps, 1000));
  for (Index part = 0; part < std::ssize(seconds); ++part) {
    const Range range = share_of(steps, part, std::ssize(seconds));
    seconds[part] =
        mean_of(std::span(timing.step_seconds).subspan(range.begin, range.end - range.begin));
  }
  json.update(Json{
      {"verdict", name_of(outcome.progress.skipped_every_step() ? Verdict::fail : Verdict::pass)},
      {"forward_only", false},
      {"options", timing.options},
      {"step_seconds", seconds}});
  return text_of(json);
}

std::string allreduce_json(const AllReduceOutcome& outcome) {
  Json json = document("bench", outcome.device, Precision::fp32);
  json.update(Json{{"ranks", outcome.ranks},
                   {"placement", placement_of(outcome.placements)},
                   {"verdict", name_of(outcome.verdict())},
                   {"cases", cases_of(outcome.checks)}});
  for (const AllReduceTiming& timing : outcome.timings) {
    json["allreduce"].push_back({{"bytes", timing.bytes},
                                 {"seconds", timing.seconds},
                                 {"repeat_seconds", timing.samples},
                                 {"bus_bytes_per_second", timing.bus_bandwidth}});
  }
  return text_of(json);
}

std::string bench_json(const BenchOutcome& outcome) {
  const std::optional<double> rate = outcome.images_per_second();
  Json json = document("bench", outcome.run);
  json.update(
      Json{{"verdict", name_of(outcome.verdict)},
           {"images_per_second", or_null(rate)},
           {"images_per_second_per_rank",
            rate ? Json(*rate / static_cast<double>(outcome.run.ranks)) : Json()},
           {"gflops_per_second", rate ? Json(*rate * outcome.flops_per_image / 1e9) : Json()},
           {"flops_per_image", outcome.flops_per_image},
           {"forward_only", outcome.forward_only},
           {"untimed_steps", outcome.untimed_steps},
           {"steps", outcome.step_seconds.size()},
           {"median_step_seconds", outcome.median_seconds()},
           {"worst_step_seconds", outcome.worst_seconds()},
           {"step_spread", outcome.spread()},
           {"step_seconds", outcome.step_seconds},
           {"startup_seconds", outcome.startup_seconds},
           {"planned_mib", mebibytes(outcome.planned_bytes)},
           {"peak_rss_mib", mebibytes(outcome.peak_resident_bytes)},
           {"skipped_images", outcome.skipped_images},
           {"skipped_steps", outcome.skipped_steps},
           {"options", outcome.options},
           {"system", outcome.system},
           {"cases", cases_of(outcome.checks)}});
  json.update(energy_fields(outcome.energy));
  for (const RankTimes& times : outcome.rank_times) {
    const std::size_t rank = json["per_rank"].size();
    json["per_rank"].push_back({{"rank", rank},
                                {"compute_seconds", times.compute},
                                {"communication_seconds", times.communication},
                                {"input_wait_seconds", times.input}});
  }
  for (const ProfileRow& row : outcome.profile) {
    json["profile"].push_back({{"operation", row.operation},
                               {"implementation", row.implementation},
                               {"calls", row.calls},
                               {"seconds", row.seconds},
                               {"flops", row.flops},
                               {"bytes", row.bytes}});
    if (row.critical_path_seconds)
      json["profile"].back()["critical_path_seconds"] = *row.critical_path_seconds;
  }
  if (outcome.critical_path_seconds) json["critical_path_seconds"] = *outcome.critical_path_seconds;
  return text_of(json);
}

std::string step_plan_json(const StepPlan& plan) {
  Json json = document("bench", plan.run);
  json.update(Json{{"executed", false},
                   {"forward_only", plan.forward_only},
                   {"launches", plan.launches},
                   {"bytes_per_step", plan.bytes_per_step},
                   {"planned_mib", mebibytes(plan.planned_bytes)},
                   {"needed_mib", mebibytes(plan.needed_bytes)},
                   {"available_mib", mebibytes(plan.available_bytes)},
                   {"fits", plan.fits()},
                   {"largest_batch_size", plan.largest_batch_size},
                   {"weak_plans", Json::array()}});
  for (const WeakPlan& weak : plan.weak_plans) {
    json["weak_plans"].push_back({{"operation", weak.operation},
                                  {"implementation", weak.implementation},
                                  {"reason", weak.reason}});
  }
  return text_of(json);
}

std::string sweep_json(const Sweep& sweep) {
  Json json = document("bench");
  json.update(Json{{"verdict", name_of(sweep.verdict())},
                   {"finished", sweep.finished},
                   {"skipped", Json::array()}});
  for (const auto& [flags, reason] : sweep.skipped)
    json["skipped"].push_back({{"flags", flags}, {"reason", reason}});
  for (const BenchOutcome& outcome : sweep.runs)
    json["runs"].push_back(Json::parse(bench_json(outcome)));
  return text_of(json);
}

std::string verify_json(const VerifyOutcome& outcome) {
  Json json = document("verify", outcome.device, outcome.precision);
  json["verdict"] = name_of(verdict_of(outcome.checks));
  json["executed"] = outcome.executed;
  json["cases"] = cases_of(outcome.checks);
  for (const PlannedWork& fusion : outcome.fusions) {
    json["fusions"].push_back({{"name", fusion.name}, {"has_plan", fusion.has_plan}});
  }
  return text_of(json);
}

std::string eval_json(const RunSummary& run, const Assessment& assessment) {
  Json json = document("eval", run);
  json.update(validation_fields(assessment.scores));
  json["skipped_images"] = assessment.scores.skipped_images;
  json.update(assessment_fields(assessment));
  return text_of(json);
}

std::string export_json(const RunSummary& run, const std::string& file) {
  Json json = document("export");
  json.update(Json{{"model", run.model},
                   {"classes", run.classes},
                   {"image_shape", {run.batch.h, run.batch.w, run.batch.c}},
                   {"onnx", file}});
  return text_of(json);
}

std::string fetch_json(const std::vector<std::pair<std::string, std::filesystem::path>>& fetched) {
  Json json = document("fetch");
  for (const auto& [name, path] : fetched)
    json["fetched"].push_back({{"name", name}, {"path", path.string()}});
  return text_of(json);
}

std::string cache_json(const std::filesystem::path& folder, const std::vector<CachePart>& parts,
                       std::optional<Index> freed_bytes) {
  Json json = document("cache");
  json.update(Json{{"folder", folder.string()}, {"freed_bytes", or_null(freed_bytes)}});
  for (const CachePart& part : parts)
    json["parts"].push_back(
        {{"name", part.name}, {"files", part.files.size()}, {"bytes", part.bytes}});
  return text_of(json);
}

std::string models_json(const std::vector<ListedModel>& models) {
  Json json = document("models");
  for (const auto& [family, model, parameters, gigaflops] : models) {
    json["models"].push_back({{"name", model->name},
                              {"family", family},
                              {"image_size", model->image_size},
                              {"classes", model->classes},
                              {"parameters", parameters},
                              {"gflops", gigaflops},
                              {"in_timm", model->timm.has_value()}});
  }
  return text_of(json);
}

}  // namespace residua
