#include "compat/gpustat/layout.h"

#include <fmt/format.h>

#include <cmath>

#include "base/clock.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua::compat {
namespace {

constexpr double mebibyte = 1 << 20;

std::optional<Index> floored(const Figure& figure, double unit = 1) {
  return figure ? std::optional(static_cast<Index>(*figure / unit)) : std::nullopt;
}

std::string shown_name(const GpuReading& gpu) {
  return gpu.failure.empty() ? gpu.name : "((" + gpu.failure + "))";
}

std::vector<std::string> command_line_of(const ProcessReading& process) {
  return process.command.empty() ? std::vector<std::string>{"?"} : process.command;
}

std::string program_of(const ProcessReading& process) {
  const std::string path = command_line_of(process).front();
  return path.substr(path.rfind('/') + 1);
}

/// Like gpustat, it hides those that it cannot look up.
std::vector<ProcessReading> visible_processes(const GpuReading& gpu) {
  std::vector<ProcessReading> processes = gpu.processes.value_or(std::vector<ProcessReading>());
  std::erase_if(processes, [](const ProcessReading& process) { return !process.user; });
  return processes;
}

std::string short_size(Index amount) {
  for (const char* unit : {"B", "KB", "MB", "GB"}) {
    if (amount <= 9999) return std::to_string(amount) + unit;
    amount >>= 10;
  }
  return std::to_string(amount) + "TB";
}

class GpustatLines {
 public:
  GpustatLines(const GpustatLayout& layout, Index name_width)
      : layout_(layout), width_(name_width) {}

  [[nodiscard]] std::string header(const std::string& driver) const {
    const std::string host =
        fmt::format("{:{}}", printable(host_name()), (width_ > 0 ? width_ : 16) + 3);
    return fmt::format("{}  {}  {}\n", paint(white, true, host), local_time("%c"),
                       paint(black, true, printable(driver)));
  }

  [[nodiscard]] std::string line(const GpuReading& gpu) const {
    std::string text = paint(cyan, false, fmt::format("[{}]", gpu.index)) + " ";
    if (width_ > 0) text += paint(gpu.failure.empty() ? blue : red, false, fitted_name(gpu)) + " |";
    text += gauge(red, gpu.celsius, 50, "°C") + ", ";
    if (layout_.fan) text += gauge(cyan, gpu.fan_percent, 30, " %") + ", ";
    text += gauge(green, gpu.utilization_percent, 30, " %") + codec(gpu);
    if (layout_.power)
      text += ",  " + gauge(magenta, gpu.watts, 0.4 * gpu.limit_watts.value_or(0),
                            layout_.power_limit ? "" : " W");
    if (layout_.power_limit) text += " / " + gauge(magenta, gpu.limit_watts, INFINITY, " W");
    text += fmt::format(" | {} / {} MB", memory(gpu.memory_used_bytes, true),
                        memory(gpu.memory_total_bytes, false));
    return text + (layout_.processes ? " |" + processes(gpu) : "") + "\n";
  }

  [[nodiscard]] std::string none() const {
    return paint(yellow, false, "(No GPUs are available)") + "\n";
  }

 private:
  enum Colour { black = 30, red, green, yellow, blue, magenta, cyan, white };

  [[nodiscard]] std::string paint(Colour colour, bool bold, const std::string& text) const {
    if (!layout_.colour) return text;
    return fmt::format("{}\x1b[{}m{}\x1b[0;10m", bold ? "\x1b[1m" : "", static_cast<int>(colour),
                       text);
  }

  [[nodiscard]] std::string gauge(Colour colour, const Figure& value, double bold_from,
                                  const char* unit) const {
    if (!value) return paint(black, true, fmt::format(" ??{}", unit));
    return paint(colour, *value >= bold_from, fmt::format("{:>3}{}", floored(value).value(), unit));
  }

  [[nodiscard]] std::string memory(const Figure& bytes, bool bold) const {
    if (!bytes) return paint(black, true, "   ??");
    return paint(yellow, bold, fmt::format("{:>5}", floored(bytes, mebibyte).value()));
  }

  [[nodiscard]] std::string fitted_name(const GpuReading& gpu) const {
    const std::string name = printable(shown_name(gpu));
    if (std::ssize(name) <= width_) return fmt::format("{:{}}", name, width_);
    return "…" + name.substr(name.size() + 1 - width_);
  }

  [[nodiscard]] std::string codec(const GpuReading& gpu) const {
    std::vector<std::string> parts;
    if (layout_.encoder) parts.push_back("E: " + gauge(green, gpu.encoder_percent, 50, " %"));
    if (layout_.decoder) parts.push_back("D: " + gauge(green, gpu.decoder_percent, 50, " %"));
    return parts.empty() ? "" : " (" + join(parts, "  ") + ")";
  }

  [[nodiscard]] std::string process_word(const ProcessReading& process) const {
    std::vector<std::string> names;
    if (layout_.user || !layout_.command)
      names.push_back(paint(black, true, printable(process.user.value())));
    if (layout_.command) names.push_back(paint(cyan, false, printable(program_of(process))));
    const auto used = floored(process.device_bytes, mebibyte);
    return fmt::format(" {}{}({})", join(names, ":"),
                       layout_.pid ? fmt::format("/{}", process.pid) : "",
                       paint(yellow, false, (used ? std::to_string(*used) : "?") + "M"));
  }

  [[nodiscard]] std::string processes(const GpuReading& gpu) const {
    if (!gpu.processes) return " (Not Supported)";
    const std::vector<ProcessReading> visible = visible_processes(gpu);
    std::string words;
    std::string details;
    for (const ProcessReading& process : visible) {
      words += process_word(process);
      details += fmt::format(
          "\n {}─ {:>6} ({}, {}): {}", &process == &visible.back() ? "└" : "├", process.pid,
          paint(green, false,
                process.cpu_percent ? fmt::format("{:4.0f}%", *process.cpu_percent) : "  --%"),
          paint(yellow, false,
                fmt::format("{:>6}", process.resident_bytes
                                         ? short_size(floored(process.resident_bytes).value())
                                         : "--")),
          printable(join(command_line_of(process), " ")));
    }
    return layout_.full_command ? words + details : words;
  }

  const GpustatLayout& layout_;
  Index width_;
};

Json gpustat_entry(const GpuReading& gpu) {
  Json entry{{"index", gpu.index},
             {"name", shown_name(gpu)},
             {"uuid", gpu.uuid.empty() ? Json() : Json(gpu.uuid)},
             {"temperature.gpu", or_null(floored(gpu.celsius))},
             {"fan.speed", or_null(floored(gpu.fan_percent))},
             {"memory.used", or_null(floored(gpu.memory_used_bytes, mebibyte))},
             {"memory.total", or_null(floored(gpu.memory_total_bytes, mebibyte))},
             {"utilization.gpu", or_null(floored(gpu.utilization_percent))},
             {"utilization.enc", or_null(floored(gpu.encoder_percent))},
             {"utilization.dec", or_null(floored(gpu.decoder_percent))},
             {"power.draw", or_null(floored(gpu.watts))},
             {"enforced.power.limit", or_null(floored(gpu.limit_watts))},
             {"processes", gpu.processes ? Json::array() : Json()}};
  for (const ProcessReading& process : visible_processes(gpu)) {
    entry["processes"].push_back(
        {{"username", process.user.value()},
         {"command", program_of(process)},
         {"full_command", command_line_of(process)},
         {"gpu_memory_usage", or_null(floored(process.device_bytes, mebibyte))},
         {"cpu_percent", or_null(process.cpu_percent)},
         {"cpu_memory_usage", or_null(floored(process.resident_bytes))},
         {"pid", process.pid}});
  }
  return entry;
}

}  // namespace

std::string gpustat_lines(const NodeReading& node, const GpustatLayout& layout) {
  Index longest = 0;
  for (const GpuReading& gpu : node.gpus)
    longest = std::max(longest, std::ssize(printable(shown_name(gpu))));
  const GpustatLines lines(layout, layout.name_width.value_or(longest));
  std::string text;
  if (layout.header)
    text = lines.header(node.drivers.empty() ? "None" : node.drivers.begin()->second);
  for (const GpuReading& gpu : node.gpus) text += lines.line(gpu);
  return node.gpus.empty() ? text + lines.none() : text;
}

std::string gpustat_json(const NodeReading& node) {
  const auto microseconds = static_cast<Index>(std::fmod(seconds_since_1970(), 1) * 1e6);
  Json json{{"hostname", host_name()},
            {"driver_version", node.drivers.empty() ? Json() : Json(node.drivers.begin()->second)},
            {"query_time", fmt::format("{}.{:06}", local_time("%Y-%m-%dT%H:%M:%S"), microseconds)},
            {"gpus", Json::array()}};
  for (const GpuReading& gpu : node.gpus) json["gpus"].push_back(gpustat_entry(gpu));
  return text_of(json, 4);
}

}  // namespace residua::compat
