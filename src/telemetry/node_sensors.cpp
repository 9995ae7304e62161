#include "telemetry/node_sensors.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

/// Returns the start of a file under /proc, or whatever was read before its process ended.
std::string start_of(const std::filesystem::path& file) {
  std::array<char, 4096> bytes{};
  std::ifstream stream(file);
  stream.read(bytes.data(), bytes.size());
  return {bytes.data(), static_cast<std::size_t>(stream.gcount())};
}

// A tile's UUID is its card's, with the tile's number plus 1 in the last byte. Under a driver that
// gives both the same UUID, the back end has appended "/" and the number.
bool is_tile_of(const std::string& identity, const GpuReading& card) {
  return card.maker == "Intel" && card.uuid.size() > 2 &&
         identity.starts_with(card.uuid.substr(0, card.uuid.size() - 2));
}

}  // namespace

std::vector<std::unique_ptr<GpuSensors>> open_gpu_sensors(std::vector<std::string>& problems) {
  std::vector<std::unique_ptr<GpuSensors>> makers;
  for (const auto open : {open_nvml, open_level_zero}) {
    try {
      if (auto sensors = open()) makers.push_back(std::move(sensors));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return makers;
}

std::optional<FoundGpu> find_gpu(const std::string& identity) {
  std::optional<FoundGpu> card;
  std::vector<std::string> problems;
  for (std::unique_ptr<GpuSensors>& maker : open_gpu_sensors(problems)) {
    const std::shared_ptr<GpuSensors> sensors = std::move(maker);
    for (Index index = 0; index < sensors->count(); ++index) {
      FoundGpu found{sensors, sensors->read(index, Detail::power)};
      if (found.reading.uuid == identity) return found;
      if (is_tile_of(identity, found.reading)) card = std::move(found);
    }
  }
  return card;
}

NodeReading NodeSensors::read() {
  if (!std::exchange(has_read_, true)) {
    std::ignore = read_once();
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
  }
  return read_once();
}

NodeReading NodeSensors::read_once() {
  NodeReading node{cpu_.read(Detail::all), {}, {}, problems_};
  for (const auto& sensors : makers_) {
    if (const auto version = sensors->driver_version()) node.drivers[sensors->maker()] = *version;
    for (Index index = 0; index < sensors->count(); ++index)
      node.gpus.push_back(sensors->read(index, Detail::all));
  }
  const double seconds = since_read_.lap();
  std::map<Index, double> ticks;
  for (GpuReading& gpu : node.gpus) {
    if (!gpu.processes) continue;
    for (ProcessReading& process : *gpu.processes) describe(process, seconds, ticks);
  }
  ticks_ = std::move(ticks);
  return node;
}

/// Fills in what /proc shows of the process, and records its clock ticks in `ticks`. Its share of a
/// core is that over the `seconds` since the last reading.
void NodeSensors::describe(ProcessReading& process, double seconds,
                           std::map<Index, double>& ticks) {
  const std::filesystem::path folder = system_root() / "proc" / std::to_string(process.pid);
  unsigned id = 0;
  if (!(std::istringstream(read_field(folder / "status", "Uid:").value_or("")) >> id)) return;
  process.user = user_name(id);
  std::istringstream words(start_of(folder / "cmdline"));
  for (std::string word; std::getline(words, word, '\0');) process.command.push_back(word);

  // The program's name, in parentheses, may hold anything, so fields count from the last ")".
  const std::string stat = start_of(folder / "stat");
  const std::vector<std::string_view> fields =
      split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  constexpr std::size_t user_ticks = 12;  // This is utime, and stime follows it.
  if (fields.size() <= user_ticks + 1) return;
  const auto field = [&](std::size_t at) { return parse_real(fields[at]).value_or(0); };
  if (double pages = 0; std::istringstream(start_of(folder / "statm")) >> pages >> pages)
    process.resident_bytes = pages * static_cast<double>(sysconf(_SC_PAGESIZE));
  const double used = ticks[process.pid] = field(user_ticks) + field(user_ticks + 1);
  const auto before = ticks_.find(process.pid);
  if (before == ticks_.end() || used < before->second) return;
  process.cpu_percent =
      100 * (used - before->second) / static_cast<double>(sysconf(_SC_CLK_TCK)) / seconds;
}

const std::string& NodeSensors::user_name(unsigned id) {
  const auto [known, added] = users_.try_emplace(id, std::to_string(id));
  if (added) {
    std::vector<char> buffer(16384);
    passwd entry{};
    passwd* found = nullptr;
    getpwuid_r(id, &entry, buffer.data(), buffer.size(), &found);
    if (found != nullptr) known->second = found->pw_name;
  }
  return known->second;
}

}  // namespace residua
