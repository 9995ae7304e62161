// Stands in for gpustat: its lines, its JSON and its flags, on the NVML sensors that `residua
// monitor` also reads.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/log.h"
#include "compat/tools.h"
#include "report/console.h"
#include "report/output.h"
#include "telemetry/node_sensors.h"

namespace residua::compat {
namespace {

struct GpustatLayout {
  bool colour = false;
  bool header = true;
  bool processes = true;
  bool user = false;
  bool command = false;
  bool full_command = false;
  bool pid = false;
  bool fan = false;
  bool encoder = false;
  bool decoder = false;
  bool power = false;
  bool power_limit = false;
  /// The width of the column of GPU names. The default fits the longest.
  std::optional<Index> name_width;
};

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

/// Leaves out the processes whose user cannot be looked up, as gpustat does.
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

/// Splits clusters of short flags as argparse does: -cup becomes -c -u -p, and -i2 becomes -i 2.
Words without_clusters(const Words& arguments) {
  Words words;
  for (const std::string& argument : arguments) {
    if (argument.size() < 3 || argument[0] != '-' ||
        std::isalpha(static_cast<unsigned char>(argument[1])) == 0) {
      words.push_back(argument);
      continue;
    }
    for (std::size_t at = 1; at < argument.size(); ++at) {
      words.push_back({'-', argument[at]});
      if (std::string_view("ePi").find(argument[at]) == std::string::npos ||
          at + 1 == argument.size())
        continue;
      words.push_back(argument.substr(at + (argument[at + 1] == '=' ? 2 : 1)));
      break;
    }
  }
  return words;
}

Flags gpustat_flags(const Words& arguments) {
  Flags flags;
  flags.honour(
      "force-color|color? no-color? id show-all|a? show-cmd|c? show-full-cmd|f? show-user|u? "
      "show-pid|p? show-fan-speed|show-fan|F? show-codec|e~ show-power|P~ json? interval|watch|i~ "
      "no-header? gpuname-width no-processes? version|v?");
  flags.note("debug?", "errors are always given in full.");
  flags.refuse("print-completion", "gpustat's own completion script fits these flags.");
  parse_as_argparse(flags, without_clusters(arguments));
  return flags;
}

/// Tells whether the flag's value names `one`, and whether it names `other`. The bare flag names
/// both.
std::pair<bool, bool> named_in(Flags& flags, const char* flag, const std::string& one,
                               const std::string& other) {
  const std::optional<std::string> value = flags.text(flag);
  if (!value) return {false, false};
  if (*value == one || *value == other) return {*value == one, *value == other};
  if (!value->empty() && *value != one + "," + other && *value != other + "," + one)
    flags.reject(flag, fmt::format("expected {0}, {1} or {0},{1}.", one, other));
  return {true, true};
}

GpustatLayout layout_from(Flags& flags) {
  const bool forced = flags.on("force-color");
  const bool plain = flags.on("no-color");
  if (forced && plain)
    fail_usage("--color and --no-color exclude each other.", Remedy("Keep one."));
  const bool all = flags.on("show-all");
  const auto [encoder, decoder] = named_in(flags, "show-codec", "enc", "dec");
  const auto [draw, limit] = named_in(flags, "show-power", "draw", "limit");
  return {.colour = forced || (!plain && isatty(STDOUT_FILENO) != 0),
          .header = !flags.on("no-header"),
          .processes = !flags.on("no-processes"),
          .user = flags.on("show-user") || all,
          .command = flags.on("show-cmd") || all,
          .full_command = flags.on("show-full-cmd"),
          .pid = flags.on("show-pid") || all,
          .fan = flags.on("show-fan-speed") || all,
          .encoder = encoder || all,
          .decoder = decoder || all,
          .power = draw || limit || all,
          .power_limit = limit || all,
          .name_width = flags.integer("gpuname-width", 0, 1000)};
}

NodeReading chosen_gpus(NodeReading node, const std::optional<std::string>& ids) {
  if (!ids) return node;
  const std::vector<GpuReading> all = std::exchange(node.gpus, {});
  for (const std::string_view id : split(*ids, ',')) {
    const Index index = parse_integer(id).value_or(-1);
    if (index < 0 || index >= std::ssize(all))
      fail(for_option("id", id), "this host has {} GPUs, which count from 0.", all.size(),
           Remedy("Choose from them."));
    node.gpus.push_back(all[index]);
  }
  return node;
}

}  // namespace

int run_gpustat(const Words& arguments) {
  Flags flags = gpustat_flags(arguments);
  Console console(stdout);
  if (flags.on("help") || flags.on("version")) {
    console.print(flags.on("help") ? flags.help("gpustat")
                                   : fmt::format("gpustat (Residua {})\n", program_version()));
    return 0;
  }
  const GpustatLayout layout = layout_from(flags);
  const bool json = flags.on("json");
  const std::optional<std::string> ids = flags.text("id");
  const double interval = flags.text("interval") == "" ? 1 : flags.real("interval").value_or(0);
  if (json && interval > 0)
    fail("--json and --interval/-i can't be used together.", Remedy("Keep one."));
  if (flags.on("print-native")) {
    console.print(
        fmt::format("residua monitor{}{}\n", json ? " --json -" : "",
                    interval > 0 ? fmt::format(" --watch {}", std::max(interval, 0.1)) : ""));
    return 0;
  }
  Log(0, 1).notices(flags.notices());
  std::unique_ptr<GpuSensors> nvml = open_nvml();
  if (!nvml)
    fail("NVML (libnvidia-ml.so.1) is not installed.",
         Remedy("For other devices, use residua monitor."));
  NodeSensors sensors(std::move(nvml));
  if (interval == 0) {
    const NodeReading node = chosen_gpus(sensors.read(), ids);
    console.print(json ? gpustat_json(node) : gpustat_lines(node, layout));
    return 0;
  }
  count_stop_signals();
  for (bool go_on = true; go_on;) {
    const Stopwatch clock;
    show_frame(gpustat_lines(chosen_gpus(sensors.read(), ids), layout));
    go_on = sleep_until(clock, std::max(interval, 0.1));
  }
  return 0;
}

}  // namespace residua::compat
