#include "report/data_reports.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "report/data_rows.h"
#include "report/documents.h"
#include "report/rows.h"

namespace residua {
namespace {

constexpr Index most_listed = 20;

std::string sizes_row(const SplitCheck& check, Task task) {
  if (std::ssize(check.bad) == check.images) return "";
  const auto [fewest, most] = std::ranges::minmax(check.per_class);
  const std::string per_class =
      task == Task::classify
          ? fmt::format("{} to {} a class; ", format_count(fewest), format_count(most))
          : "";
  return row("", fmt::format("{}sides of {} to {} pixels; {} grey", per_class, check.shortest_side,
                             check.longest_side, format_count(check.grey)));
}

Json targets_json(const SplitSummary& split, const DataSummary& data) {
  Json list = Json::array();
  for (const TargetStatistics& target : split.targets) {
    Json entry{{"name", data.classes[list.size()]}, {"missing", target.missing}};
    const auto if_known = [&](double value) { return target.known > 0 ? Json(value) : Json(); };
    entry.update(
        data.task == Task::multilabel
            ? Json{{"positives", target.positives}, {"negatives", target.known - target.positives}}
            : Json{{"min", if_known(target.minimum)},
                   {"max", if_known(target.maximum)},
                   {"mean", if_known(target.mean)}});
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace

Report check_report(const std::string& data, const DataSummary& read,
                    const std::vector<SplitCheck>& checks,
                    const std::vector<std::string>& warnings) {
  Json json = document("data check");
  json.update(Json{{"data", data},
                   {"task", name_of(read.task)},
                   {"classes", read.classes},
                   {"first_label", first_label_of(read.splits.front().numbering)},
                   {"splits", Json::object()},
                   {"bad", Json::array()},
                   {"warnings", warnings}});
  json.update(reading_of(read));
  std::string summary = classes_row(read);
  std::string listed;
  Index bad = 0;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const SplitCheck& check = checks[i];
    const std::string& name = read.splits[i].name;
    summary += split_rows(name, read.splits[i], read) + sizes_row(check, read.task);
    json["splits"][name] = {
        {"format", read.splits[i].format},   {"images", check.images},
        {"bad_images", check.bad.size()},    {"images_per_class", check.per_class},
        {"grey_images", check.grey},         {"shortest_side", check.shortest_side},
        {"longest_side", check.longest_side}};
    if (read.task != Task::classify) {
      json["splits"][name].erase("images_per_class");
      json["splits"][name]["targets"] = targets_json(read.splits[i], read);
    }
    for (const BadImage& image : check.bad) {
      json["bad"].push_back({{"split", name}, {"path", image.name}, {"error", image.error}});
      if (++bad <= most_listed) listed += row("", image.error);
    }
  }
  if (bad > most_listed) listed += row("", "--json lists them all");
  const char* no_bad = read.left_out.empty() ? "none" : "0 of the images that are used";
  return {summary + left_out_rows(read) + row("bad", bad == 0 ? no_bad : counted(bad, "image")) +
              listed,
          text_of(json)};
}

Report input_report(const InputOutcome& outcome) {
  const RunSummary& run = outcome.run;
  const std::string_view decoder = decoder_names[static_cast<std::size_t>(outcome.decoder)];
  Json json = document("data bench", run);
  for (const char* key : {"model", "parameters", "precision"}) json.erase(key);
  json.update(Json{{"decode", decoder},
                   {"images_per_second", outcome.images_per_second()},
                   {"steps", outcome.steps},
                   {"images", outcome.images},
                   {"seconds", outcome.seconds},
                   {"skipped_images", outcome.skipped_images},
                   {"peak_rss_mib", mebibytes(outcome.peak_resident_bytes)}});
  return {data_rows(run.data) +
              row("work", fmt::format("{} of {} images of {}, decoded on the {} with {}",
                                      counted(outcome.steps, "batch"), run.batch.n,
                                      describe_image_shape(run.batch), decoder,
                                      counted(run.device.threads, "thread"))) +
              row("speed", format_rate(outcome.images_per_second()) + " images/s") +
              row("memory", format_bytes(outcome.peak_resident_bytes) + " peak resident") +
              skipped_row(outcome.skipped_images),
          text_of(json)};
}

Report pack_report(const std::string& out, const std::vector<PackedSplit>& splits) {
  Json json = document("data pack");
  json["out"] = out;
  std::string summary;
  for (const PackedSplit& split : splits) {
    const char* name = split.name == "train" ? "train" : "val";
    json["splits"][name] = {{"images", split.images},
                            {"skipped_images", split.skipped_images},
                            {"shards", split.shards},
                            {"bytes", split.bytes}};
    summary += row(name, fmt::format("{} in {}, {}", counted(split.images, "image"),
                                     counted(split.shards, "shard"), format_bytes(split.bytes))) +
               skipped_row(split.skipped_images);
  }
  return {summary + row("output", out), text_of(json)};
}

Report index_report(const WrittenIndexes& written) {
  Json json = document("data index");
  json["records"] = written.records;
  for (const auto& file : written.files) json["files"].push_back(file.string());
  const auto& first = written.files.front();
  return {row("indexed", fmt::format("{} in {}", counted(written.records, "record"),
                                     counted(std::ssize(written.files), "file"))) +
              row("output", (written.files.size() == 1 ? first : first.parent_path()).string()),
          text_of(json)};
}

Report preview_report(const std::string& out, const std::vector<std::string>& labels) {
  Json json = document("data preview");
  json.update(Json{{"out", out}, {"labels", labels}});
  return {row("labels", join(labels, ", ")) + row("output", out), text_of(json)};
}

}  // namespace residua
