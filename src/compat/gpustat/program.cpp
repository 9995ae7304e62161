#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/flag_syntax.h"
#include "compat/gpustat/layout.h"
#include "compat/log.h"
#include "compat/tools.h"
#include "report/console.h"
#include "report/screen.h"
#include "telemetry/node_sensors.h"

namespace residua::compat {
namespace {

/// argparse takes -cup for -c -u -p, and -i2 for -i 2.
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

/// Whether each of two things is named. The bare flag names both.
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
      fail("--id {}: this host has {} GPUs, which count from 0.", id, all.size(),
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
