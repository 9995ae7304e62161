#include "report/report_sources.h"

#include "base/text.h"
#include "bench/results.h"
#include "diagnose/saved.h"
#include "train/run_folder.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

Json picked(const Json& result, const std::string& name, std::initializer_list<const char*> keys) {
  Json part{{"name", name}};
  for (const char* key : keys) part[key] = result.at(key);
  return part;
}

Json scores_in(const Json& result, const std::string& name) {
  return picked(result, name, {"val_top1", "val_images", "per_class", "confusion_matrix"});
}

void add_run(Json& report, const RunFolder& folder, const std::string& name) {
  std::string lines = read_result_text(folder.metrics());
  // A live run may be in mid-line.
  lines.resize(lines.rfind('\n') + 1);
  Json run{{"name", name}, {"epochs", Json::array()}, {"config", ""}};
  for (const std::string& line : lines_with_text(lines))
    run["epochs"].push_back(parse_result(line, folder.metrics().string()));
  if (is_there(folder.config())) run["config"] = read_result_text(folder.config());
  report["runs"].push_back(std::move(run));
  if (is_there(folder.confusion()))
    report["scores"].push_back(scores_in(read_result(folder.confusion()), name));
}

void add_result(Json& report, const fs::path& file, const std::string& name) {
  const Json result = read_result(file);
  const Json& command = result.at("command");
  if (command == "train") {
    // Its curves are in its folder, which may have moved together with it.
    for (const fs::path& folder :
         {file.parent_path(),
          fs::path(result.at("out").is_string() ? result.at("out").get<std::string>() : "")}) {
      if (!is_there(RunFolder{folder}.metrics())) continue;
      add_run(report, {folder}, name);
      return;
    }
    fail_data(in_file(name), "the curves are in the run's folder, which is not here.",
              Remedy("Give that folder."));
  } else if (command == "eval") {
    report["scores"].push_back(scores_in(result, name));
  } else if (command == "diagnose") {
    Json diagnosis = picked(
        result, name, {"verdict", "reasons", "scaling_efficiency", "devices", "nodes", "links"});
    for (Json& device : diagnosis["devices"]) device.erase("evidence");
    report["diagnoses"].push_back(std::move(diagnosis));
  } else if (command == "bench" && result.contains("allreduce")) {
    report["networks"].push_back(picked(result, name, {"ranks", "allreduce"}));
  } else if (command == "bench" && !result.value("executed", true)) {
    fail_data(in_file(name), "is a result of --plan-for, which times nothing.",
              Remedy("Give one that was run."));
  } else if (command == "bench") {
    for (const Json& run : runs_in(result)) {
      Json shown =
          picked(run, name,
                 {"model", "image_shape", "precision", "batch_size", "ranks", "device_name",
                  "threads", "forward_only", "data", "images_per_second", "verdict"});
      shown["step_seconds"] = step_seconds_in(run, name);
      shown["joules_per_image"] = or_null(number_in(run, "joules_per_image"));
      report["benchmarks"].push_back(std::move(shown));
    }
  } else {
    fail_data(in_file(name), "is a result of {}, which has nothing to draw.",
              command.get<std::string>(), Remedy("Give one of train, eval, bench or diagnose."));
  }
}

}  // namespace

Json read_report_sources(const std::vector<fs::path>& paths) {
  Json report;
  for (const char* kind : {"runs", "scores", "benchmarks", "networks", "diagnoses"})
    report[kind] = Json::array();
  for (const fs::path& path : paths) {
    const std::string name = path.string();
    using_result(name, [&] {
      if (std::error_code ignored; !fs::is_directory(path, ignored)) {
        add_result(report, path, name);
      } else if (is_there(RunFolder{path}.metrics())) {
        add_run(report, {path}, name);
      } else if (is_there(joint_result_file(path))) {
        add_result(report, joint_result_file(path), name);
      } else {
        fail_data(in_file(name), "has no metrics.jsonl or diagnosis.json.",
                  Remedy("Give a run's folder, or JSON results."));
      }
    });
  }
  return report;
}

}  // namespace residua
