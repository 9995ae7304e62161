#include "report/pages.h"

#include <fmt/format.h>

#include <map>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "bench/results.h"
#include "diagnose/saved.h"
#include "objective/metric.h"
#include "train/run_folder.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string_view web_file(const std::string& name) {
  static const std::map<std::string, std::string_view> files{
#include "web.inc"
  };
  return files.at(name);
}

std::string page_with(std::string_view script, const Json& data) {
  // Within a script element, only a "<" could end the data early.
  std::string embedded;
  for (const char letter : text_of(data, -1))
    embedded += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  return fmt::format(fmt::runtime(web_file("page.html")), fmt::arg("style", web_file("style.css")),
                     fmt::arg("data", embedded), fmt::arg("drawing", web_file("drawing.js")),
                     fmt::arg("script", script));
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

Json select_keys(const Json& result, const std::string& name,
                 std::initializer_list<const char*> keys) {
  Json part{{"name", name}};
  for (const char* key : keys) part[key] = result.at(key);
  return part;
}

/// The scripts know no metric by name, and draw whichever this table describes.
Json metric_table() {
  Json table;
  for (const MetricInfo& info : all_metrics()) {
    table.push_back({{"name", info.name},
                     {"title", info.title},
                     {"class_name", info.class_name},
                     {"class_title", info.class_title},
                     {"class_form", info_of(class_form_of(info.metric)).name},
                     {"is_percentage", info.is_percentage},
                     {"higher_is_better", info.higher_is_better}});
  }
  return table;
}

/// Version 0.1.0 wrote only top-1 and top-5, under keys of their own. This gives one of its results
/// or epochs the keys of today's.
Json with_metrics(Json result) {
  if (result.contains("metrics")) return result;
  result["metrics"] = Json::object();
  for (const Metric metric : {Metric::top1, Metric::top5}) {
    const std::string key(info_of(metric).name);
    if (const auto value = number_in(result, ("val_" + key).c_str()))
      result["metrics"][key] = *value;
  }
  result["headline_metric"] = info_of(Metric::top1).name;
  if (!result.contains("per_class")) return result;
  result["task"] = name_of(Task::classify);
  for (Json& entry : result["per_class"]) {
    const Json recall = entry.at("top1");
    entry[std::string(info_of(Metric::macro_recall).class_name)] = recall;
  }
  return result;
}

Json scores_in(const Json& file, const std::string& name) {
  const Json result = with_metrics(file);
  Json scores = select_keys(
      result, name,
      {"task", "metrics", "headline_metric", "val_images", "per_class", "confusion_matrix"});
  for (const char* key : {"step", "intervals", "groups", "curves", "scatter", "mistakes"}) {
    if (result.contains(key)) scores[key] = result[key];
  }
  return scores;
}

void add_run(Json& report, const RunFolder& folder, const std::string& name) {
  std::string lines = read_result_text(folder.metrics());
  // A run that is still going may have written only a part of its last line.
  lines.resize(lines.rfind('\n') + 1);
  Json run{{"name", name}, {"epochs", Json::array()}, {"config", ""}};
  for (const std::string& line : lines_with_text(lines))
    run["epochs"].push_back(with_metrics(parse_result(line, folder.metrics().string())));
  if (is_there(folder.config())) run["config"] = read_result_text(folder.config());
  report["runs"].push_back(std::move(run));
  if (is_there(folder.confusion()))
    report["scores"].push_back(scores_in(read_result(folder.confusion()), name));
}

/// Adds a run's folder, or a cross-validation's, which holds one for each fold. Returns false if
/// the folder is neither.
bool add_runs(Json& report, const RunFolder& folder, const std::string& name) {
  if (is_there(folder.metrics())) {
    add_run(report, folder, name);
    return true;
  }
  // A cross-validation that is still going may have no summary yet.
  bool found = is_there(folder.folds_result());
  if (found) {
    report["validations"].push_back(
        select_keys(read_result(folder.folds_result()), name, {"folds", "metrics", "metrics_std"}));
  }
  for (Index fold = 1; is_there(folder.fold(fold).metrics()); ++fold) {
    add_run(report, folder.fold(fold), RunFolder{name}.fold(fold).path.string());
    found = true;
  }
  return found;
}

/// Adds when and from what the result was made. Those of version 0.1.0 do not say.
Json with_origin(Json shown, const Json& result) {
  for (const char* key : {"time", "commit", "job_id"}) shown[key] = result.value(key, Json());
  return shown;
}

void add_benchmarks(Json& report, const Json& result, const std::string& name) {
  for (const Json& run : runs_in(result)) {
    Json shown =
        select_keys(run, name,
                    {"model", "image_shape", "precision", "batch_size", "ranks", "device_name",
                     "threads", "forward_only", "data", "images_per_second", "verdict"});
    const std::vector<double> seconds = step_seconds_in(run, name);
    shown["step_seconds"] = seconds;
    // A training's own figure includes its warm-up.
    if (run.at("command") == "train")
      shown["images_per_second"] = run.at("global_batch_size").get<double>() / mean_of(seconds);
    shown["joules_per_image"] = or_null(number_in(run, "joules_per_image"));
    report["benchmarks"].push_back(with_origin(shown, run));
  }
}

void add_diagnosis(Json& report, const Json& result, const std::string& name) {
  Json diagnosis = select_keys(
      result, name, {"verdict", "reasons", "scaling_efficiency", "devices", "nodes", "links"});
  for (const char* key : {"failed_hosts", "inconclusive_hosts"})
    diagnosis[key] = result.value(key, "");
  for (Json& device : diagnosis["devices"]) {
    const Evidence evidence = evidence_from(device.at("evidence"));
    device["work"] =
        fmt::format("{} {}, batch {}, {}", evidence.workload.model, evidence.workload.precision,
                    evidence.workload.batch_size, evidence.device_name);
    device.erase("evidence");
  }
  report["diagnoses"].push_back(with_origin(diagnosis, result));
}

void add_result(Json& report, const fs::path& file, const std::string& name) {
  const Json result = read_result(file);
  const Json& command = result.at("command");
  if (command == "train") {
    add_benchmarks(report, result, name);
    // The curves are in the run's folder. Look beside the result first, as both may have moved.
    if (add_runs(report, {file.parent_path()}, name)) return;
    if (result.at("out").is_string() && add_runs(report, {result["out"].get<std::string>()}, name))
      return;
    if (result.contains("step_seconds")) return;
    fail_data(in_file(name), "the curves are in the run's folder, which is not here.",
              Remedy("Give that folder."));
  } else if (command == "eval") {
    report["scores"].push_back(scores_in(result, name));
  } else if (command == "diagnose") {
    add_diagnosis(report, result, name);
  } else if (command == "bench" && result.contains("allreduce")) {
    report["networks"].push_back(
        with_origin(select_keys(result, name, {"ranks", "allreduce"}), result));
  } else if (command == "bench" && !result.value("executed", true)) {
    fail_data(in_file(name), "is a result of --plan-for, which times nothing.",
              Remedy("Give one that was run."));
  } else if (command == "bench") {
    add_benchmarks(report, result, name);
  } else {
    fail_data(in_file(name), "is a result of {}, which has nothing to draw.",
              command.get<std::string>(), Remedy("Give one of train, eval, bench or diagnose."));
  }
}

}  // namespace

std::string live_page() { return page_with(web_file("live.js"), nullptr); }

std::string report_page(const std::vector<fs::path>& sources) {
  // web/report.js draws each of these lists.
  Json report;
  for (const char* kind : {"runs", "validations", "scores", "benchmarks", "networks", "diagnoses"})
    report[kind] = Json::array();
  for (const fs::path& path : sources) {
    const std::string name = path.string();
    using_result(name, [&] {
      if (std::error_code ignored; !fs::is_directory(path, ignored)) {
        add_result(report, path, name);
      } else if (is_there(joint_result_file(path)) && !is_there(RunFolder{path}.metrics())) {
        add_result(report, joint_result_file(path), name);
      } else if (!add_runs(report, {path}, name)) {
        fail_data(in_file(name), "has no metrics.jsonl or diagnosis.json.",
                  Remedy("Give a run's folder, or JSON results."));
      }
    });
  }
  report["metrics"] = metric_table();
  report["made"] =
      fmt::format("report by version {}, {}", program_version(), local_time("%Y-%m-%d %H:%M %Z"));
  return page_with(
      fmt::format("{}{}{}", web_file("scores.js"), web_file("cluster.js"), web_file("report.js")),
      report);
}

}  // namespace residua
