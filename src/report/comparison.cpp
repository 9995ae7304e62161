#include "report/comparison.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"
#include "report/csv.h"
#include "report/documents.h"
#include "report/rows.h"

namespace residua {

std::string change_cell(const std::optional<Change>& change) {
  if (!change) return "-";
  return fmt::format("{:+.1f}% ({:+.1f} to {:+.1f})", 100 * change->value, 100 * change->low,
                     100 * change->high);
}

std::string rate_cell(const Figure& rate) { return rate > 0.0 ? format_rate(rate.value()) : "-"; }

Json change_json(const std::optional<Change>& change) {
  if (!change) return nullptr;
  return {{"change", change->value}, {"low", change->low}, {"high", change->high}};
}

std::string comparison_summary(const Comparison& comparison) {
  const char* unit = comparison.of_all_reduce ? "all-reduces/s" : "images/s";
  std::vector<Cells> rows{{"workload", fmt::format("old {}", unit), fmt::format("new {}", unit),
                           "change (95% interval)", "verdict"}};
  for (const WorkloadChange& work : comparison.workloads) {
    rows.push_back({work.workload, rate_cell(work.old_rate), rate_cell(work.new_rate),
                    change_cell(work.change),
                    fmt::format("{}{}{}", name_of(work.verdict), work.reason.empty() ? "" : ": ",
                                work.reason)});
  }
  std::string text = text_table(rows, "<>>><") + "\n";
  for (const Difference& difference : comparison.differences) {
    text += row("differs", fmt::format("{}: {}, now {}", difference.what, difference.old_value,
                                       difference.new_value));
  }
  if (comparison.differences.empty()) text += row("same", "hardware, driver and libraries");
  return text +
         row("verdict", fmt::format("{}, at a tolerance of {:g}%", name_of(comparison.verdict),
                                    100 * comparison.tolerance));
}

std::string comparison_json(const Comparison& comparison) {
  const auto rate = [](double value) { return value > 0 ? Json(value) : Json(); };
  const char* unit = comparison.of_all_reduce ? "calls" : "images";
  Json json = document("compare");
  json.update(Json{{"verdict", name_of(comparison.verdict)},
                   {"old", comparison.old_file},
                   {"new", comparison.new_file},
                   {"tolerance", comparison.tolerance},
                   {"differences", Json::array()}});
  for (const Difference& difference : comparison.differences) {
    json["differences"].push_back(
        {{"what", difference.what}, {"old", difference.old_value}, {"new", difference.new_value}});
  }
  for (const WorkloadChange& work : comparison.workloads) {
    Json entry{{"name", work.workload},
               {"verdict", name_of(work.verdict)},
               {"reason", null_if_empty(work.reason)},
               {fmt::format("old_{}_per_second", unit), rate(work.old_rate)},
               {fmt::format("new_{}_per_second", unit), rate(work.new_rate)},
               {"change", nullptr},
               {"low", nullptr},
               {"high", nullptr}};
    if (work.change) entry.update(change_json(work.change));
    json["workloads"].push_back(std::move(entry));
  }
  return text_of(json);
}

std::string comparison_csv(const Comparison& comparison) {
  std::string text = "workload,verdict,old_per_second,new_per_second,change,low,high,reason\n";
  for (const WorkloadChange& work : comparison.workloads) {
    const std::optional<Change>& change = work.change;
    text += fmt::format(
        "{},{},{},{},{}\n", csv_cell(work.workload), name_of(work.verdict), work.old_rate,
        change ? fmt::format("{},{},{},{}", work.new_rate, change->value, change->low, change->high)
               : ",,,",
        csv_cell(work.reason));
  }
  return text;
}

}  // namespace residua
