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

std::string page_with(const char* script, const Json& data) {
  // Within a script element, only a "<" could end the data early.
  std::string embedded;
  for (const char letter : text_of(data, -1))
    embedded += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  return fmt::format(fmt::runtime(web_file("page.html")), fmt::arg("style", web_file("style.css")),
                     fmt::arg("data", embedded), fmt::arg("drawing", web_file("drawing.js")),
                     fmt::arg("script", web_file(script)));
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

Json scores_in(const Json& result, const std::string& name) {
  return select_keys(result, name, {"val_top1", "val_images", "per_class", "confusion_matrix"});
}

void add_run(Json& report, const RunFolder& folder, const std::string& name) {
  std::string lines = read_result_text(folder.metrics());
  // A run that is still going may have written only a part of its last line.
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
    // The curves are in the run's folder. Look beside the result first, as both may have moved.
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
    Json diagnosis = select_keys(
        result, name, {"verdict", "reasons", "scaling_efficiency", "devices", "nodes", "links"});
    for (Json& device : diagnosis["devices"]) device.erase("evidence");
    report["diagnoses"].push_back(std::move(diagnosis));
  } else if (command == "bench" && result.contains("allreduce")) {
    report["networks"].push_back(select_keys(result, name, {"ranks", "allreduce"}));
  } else if (command == "bench" && !result.value("executed", true)) {
    fail_data(in_file(name), "is a result of --plan-for, which times nothing.",
              Remedy("Give one that was run."));
  } else if (command == "bench") {
    for (const Json& run : runs_in(result)) {
      Json shown =
          select_keys(run, name,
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

std::string live_page() { return page_with("live.js", nullptr); }

std::string report_page(const std::vector<fs::path>& sources) {
  // web/report.js draws each of these lists.
  Json report;
  for (const char* kind : {"runs", "scores", "benchmarks", "networks", "diagnoses"})
    report[kind] = Json::array();
  for (const fs::path& path : sources) {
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
  report["made"] =
      fmt::format("report by version {}, {}", program_version(), local_time("%Y-%m-%d %H:%M %Z"));
  return page_with("report.js", report);
}

}  // namespace residua
