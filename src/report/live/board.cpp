// Writes the JSON of /api/status. docs/monitor.md lists the keys, which are a contract.
#include "report/live/board.h"

#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "base/clock.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "report/documents.h"

namespace residua {
namespace {

constexpr std::size_t history_length = 60;
constexpr std::array job_series{"loss", "images_per_second", "val_top1", "val_score"};

Json whole(const Figure& figure) { return figure ? Json(std::llround(*figure)) : Json(); }
Json tenths(const Figure& figure) { return figure ? Json(std::round(*figure * 10) / 10) : Json(); }

Json gauges_json(const Gauges& gauges) {
  return {{"utilization_percent", tenths(gauges.utilization_percent)},
          {"memory_used_bytes", whole(gauges.memory_used_bytes)},
          {"memory_total_bytes", whole(gauges.memory_total_bytes)},
          {"temperature_celsius", tenths(gauges.celsius)},
          {"power_watts", tenths(gauges.watts)},
          {"power_limit_watts", tenths(gauges.limit_watts)},
          {"energy_joules", tenths(gauges.joules)},
          {"clock_mhz", whole(gauges.clock_mhz)},
          {"throttling", or_null(gauges.throttling)}};
}

/// Leaves out the arguments, which may hold secrets and would reach more people than through ps.
Json process_json(const ProcessReading& process) {
  const std::string program = process.command.empty() ? "" : process.command.front();
  return {{"pid", process.pid},
          {"user", or_null(process.user)},
          {"command", null_if_empty(program.substr(program.rfind('/') + 1, 128))},
          {"memory_used_bytes", whole(process.device_bytes)},
          {"cpu_percent", tenths(process.cpu_percent)},
          {"resident_bytes", whole(process.resident_bytes)}};
}

Json gpu_json(const GpuReading& gpu) {
  Json json{{"index", gpu.index},
            {"maker", gpu.maker},
            {"name", null_if_empty(gpu.name)},
            {"uuid", null_if_empty(gpu.uuid)},
            {"error", null_if_empty(gpu.failure)},
            {"forbidden", gpu.forbidden}};
  json.update(gauges_json(gpu));
  json.update(Json{{"memory_clock_mhz", whole(gpu.memory_clock_mhz)},
                   {"fan_percent", whole(gpu.fan_percent)},
                   {"processes", gpu.processes ? Json::array() : Json()},
                   {"mig", Json::array()}});
  for (const ProcessReading& process : gpu.processes.value_or(std::vector<ProcessReading>()))
    json["processes"].push_back(process_json(process));
  for (const GpuInstance& instance : gpu.instances) {
    json["mig"].push_back({{"name", null_if_empty(instance.name)},
                           {"uuid", null_if_empty(instance.uuid)},
                           {"memory_used_bytes", whole(instance.memory_used_bytes)},
                           {"memory_total_bytes", whole(instance.memory_total_bytes)}});
  }
  return json;
}

void append_to_history(std::deque<Json>& series, const Json& holder, const char* key) {
  series.push_back(or_null(number_in(holder, key)));
  if (series.size() > history_length) series.pop_front();
}

}  // namespace

Json node_json(const NodeReading& node) {
  Json cpu{{"name", node.cpu.name},
           {"processors", node.cpu.processors > 0 ? Json(node.cpu.processors) : Json()}};
  cpu.update(gauges_json(node.cpu));
  Json gpus = Json::array();
  for (const GpuReading& gpu : node.gpus) gpus.push_back(gpu_json(gpu));
  return {{"drivers", node.drivers}, {"problems", node.problems}, {"cpu", cpu}, {"gpus", gpus}};
}

struct Board::RankState {
  std::string host;
  /// A host's first rank lists all the ranks on that host here. For the others this is empty.
  std::vector<std::size_t> host_ranks = {};
  Json latest = {};
  Stopwatch silence = {};
  /// The keys are "cpu", each GPU's position in the bulletin, and those of `job_series`.
  std::map<std::string, std::deque<Json>> history = {};
};

Board::Board(const std::vector<std::string>& hosts, double interval_seconds)
    : interval_(interval_seconds) {
  std::map<std::string, std::size_t> first_ranks;
  for (const std::string& host : hosts) {
    const std::size_t rank = ranks_.size();
    // The round trip through JSON replaces any bytes of the name that are not UTF-8.
    ranks_.push_back({Json::parse(text_of(host)).get<std::string>()});
    ranks_[first_ranks.emplace(host, rank).first->second].host_ranks.push_back(rank);
  }
}

Board::~Board() = default;

void Board::receive(int rank, const std::string& bulletin) {
  Json parsed = Json::parse(bulletin, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) return;
  const std::scoped_lock lock(mutex_);
  RankState& state = ranks_.at(rank);
  if (parsed.contains("node")) {
    append_to_history(state.history["cpu"], parsed["node"]["cpu"], "utilization_percent");
    int position = 0;
    for (const Json& gpu : parsed["node"]["gpus"])
      append_to_history(state.history[std::to_string(position++)], gpu, "utilization_percent");
  }
  if (parsed.contains("job")) {
    for (const char* key : job_series) append_to_history(state.history[key], parsed["job"], key);
  }
  state.latest = std::move(parsed);
  state.silence.lap();
}

bool Board::heard_from_all() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::none_of(ranks_,
                              [](const RankState& state) { return state.latest.is_null(); });
}

bool Board::is_stale(const RankState& state) const {
  return state.latest.is_null() || state.silence.seconds() > 2 * interval_ + 2;
}

Json Board::node_status(const RankState& first) const {
  const bool heard = first.latest.contains("node");
  Json node{{"host", first.host},
            {"stale", is_stale(first)},
            {"age_seconds", heard ? Json(std::round(10 * first.silence.seconds()) / 10) : Json()},
            {"drivers", Json::object()},
            {"problems", Json::array()},
            {"cpu", nullptr},
            {"gpus", Json::array()}};
  if (!heard) return node;
  node.update(first.latest["node"]);
  node["cpu"]["history"] = first.history.at("cpu");
  Json& gpus = node["gpus"] = Json::array();
  std::set<std::string> shown;
  for (const std::size_t rank : first.host_ranks) {
    const RankState& neighbour = ranks_[rank];
    if (!neighbour.latest.contains("node") || (&neighbour != &first && is_stale(neighbour)))
      continue;
    // A host's ranks either all see the same GPUs, which are shown once, or each sees only its own
    // and numbers them from 0, in which case they are renumbered.
    std::string uuids;
    for (const Json& gpu : neighbour.latest["node"]["gpus"]) uuids += gpu.at("uuid").dump();
    if (!shown.insert(uuids).second) continue;
    int position = 0;
    for (Json gpu : neighbour.latest["node"]["gpus"]) {
      gpu["history"] = neighbour.history.at(std::to_string(position++));
      if (&neighbour != &first) gpu["index"] = gpus.size();
      gpus.push_back(std::move(gpu));
    }
  }
  return node;
}

Json Board::job_status() const {
  const RankState& leader = ranks_.front();
  if (!leader.latest.contains("job")) return nullptr;
  Json job = leader.latest["job"];
  for (const char* key : job_series) job["history"][key] = leader.history.at(key);
  for (const RankState& state : ranks_) {
    Json rank{{"rank", job["per_rank"].size()}, {"host", state.host}, {"stale", is_stale(state)}};
    const Json times = state.latest.contains("times") ? state.latest["times"] : Json();
    for (const char* key : {"compute_seconds", "input_wait_seconds", "communication_seconds"})
      rank[key] = or_null(number_in(times, key));
    job["per_rank"].push_back(std::move(rank));
  }
  return job;
}

Json Board::status() const {
  Json json = document("monitor");
  json.update(Json{{"time", seconds_since_1970()}, {"interval_seconds", interval_}});
  const std::scoped_lock lock(mutex_);
  for (const RankState& state : ranks_) {
    if (!state.host_ranks.empty()) json["nodes"].push_back(node_status(state));
  }
  json["job"] = job_status();
  return json;
}

}  // namespace residua
