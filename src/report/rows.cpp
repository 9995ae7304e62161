#include "report/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "comm/launch/hosts.h"
#include "report/data_rows.h"

namespace residua {

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("{:<10}{}\n", label, printable(text));
}

std::string text_table(const std::vector<Cells>& rows, std::string_view sides) {
  // The width counts UTF-8 characters, by leaving out the continuation bytes.
  const auto width_of = [](const std::string& text) {
    return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0U) != 0x80; });
  };
  std::vector<Index> widths(sides.size());
  std::vector<bool> used(sides.size());
  for (const Cells& cells : rows) {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(printable(cells[column])));
      used[column] = used[column] || (&cells != rows.data() && cells[column] != "-");
    }
  }
  std::string table;
  for (const Cells& cells : rows) {
    std::string line;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (!used[column]) continue;
      const std::string text = printable(cells[column]);
      const std::string blanks(widths[column] - width_of(text), ' ');
      line += (sides[column] == '<' ? text + blanks : blanks + text) + "  ";
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

std::string format_rate(double per_second) {
  if (per_second >= 100) return format_count(std::llround(per_second));
  return fmt::format("{:#.3g}", per_second);
}

std::string format_speed(double images_per_second, Index ranks) {
  if (ranks == 1) return format_rate(images_per_second) + " images/s";
  return fmt::format("{} images/s in all ({} per device)", format_rate(images_per_second),
                     format_rate(images_per_second / static_cast<double>(ranks)));
}

std::string skipped_row(Index images) {
  return images > 0 ? row("skipped", counted(images, "damaged image")) : "";
}

std::string device_row(const DeviceInfo& device, std::optional<Precision> precision,
                       bool automatic) {
  std::string text =
      fmt::format("{}, {}, {}, {}{}", device.kind, device.name, counted(device.threads, "thread"),
                  precision ? name_of(*precision) : "every precision", automatic ? " (auto)" : "");
  for (const auto& [library, version] : device.libraries) {
    text += fmt::format("; {} {}", library, version);
  }
  return row("device", text);
}

std::string placement_table(const std::vector<Placement>& placements) {
  if (placements.empty()) return "";
  std::string table = row("ranks", fmt::format("{:>4}  {:<16} {:<12} {:>7}  {}", "rank", "host",
                                               "cores", "threads", "device"));
  const Index shown =
      std::ssize(placements) > most_rank_rows ? most_rank_rows / 2 : std::ssize(placements);
  for (Index rank = 0; rank < shown; ++rank) {
    const Placement& place = placements[rank];
    table += row("", fmt::format("{:>4}  {:<16} {:<12} {:>7}  {}", rank, place.host, place.cores,
                                 place.threads, trim(place.device + " " + place.device_identity)));
  }
  // The other ranks get a line for each kind, so that an odd one still shows.
  std::map<std::pair<std::string, Index>, std::vector<std::string>> hosts;
  for (const Placement& place : std::span(placements).subspan(shown))
    hosts[{place.device, place.threads}].push_back(place.host);
  for (const auto& [kind, names] : hosts) {
    table += row("", fmt::format("{:>4} more with {} and {}, on {}", names.size(), kind.first,
                                 counted(kind.second, "thread"), slurm_host_list(names)));
  }
  return table;
}

std::string run_heading(const RunSummary& run) {
  const std::string outputs =
      run.task == Task::classify
          ? fmt::format("{} classes", run.classes)
          : counted(run.classes, run.task == Task::multilabel ? "label" : "regression target");
  return row("model", fmt::format("{}, {} parameters, {}, batches of {} images of {}", run.model,
                                  format_count(run.parameters), outputs, run.batch.n,
                                  describe_image_shape(run.batch))) +
         (run.new_head ? row("head", "new, for " + outputs) : "") +
         (run.trained_parameters
              ? row("frozen",
                    fmt::format("all but {}", counted(*run.trained_parameters, "parameter")))
              : "") +
         (run.global_batch_size > run.batch.n
              ? row("batch", fmt::format("{} over {}", counted(run.global_batch_size, "image"),
                                         counted(run.ranks, "rank")))
              : "") +
         device_row(run.device, run.precision, run.auto_precision) +
         placement_table(run.placements) + data_rows(run.data);
}

}  // namespace residua
