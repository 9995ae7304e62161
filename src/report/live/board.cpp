#include "report/live/board.h"

#include <cmath>
#include <set>

#include "base/clock.h"
#include "report/documents.h"

namespace residua {
namespace {

constexpr std::size_t history_length = 60;
constexpr std::array job_series{"loss", "images_per_second", "val_top1"};

void remember(std::deque<Json>& series, const Json& holder, const char* key) {
  series.push_back(or_null(number_in(holder, key)));
  if (series.size() > history_length) series.pop_front();
}

}  // namespace

Board::Board(const std::vector<std::string>& hosts, double interval_seconds)
    : interval_(interval_seconds) {
  std::map<std::string, std::size_t> first_ranks;
  for (const std::string& host : hosts) {
    const std::size_t rank = voices_.size();
    // As JSON will have it, whatever bytes the name holds.
    voices_.push_back({Json::parse(text_of(host)).get<std::string>()});
    voices_[first_ranks.emplace(host, rank).first->second].neighbours.push_back(rank);
  }
}

void Board::take(int rank, const std::string& bulletin) {
  Json told = Json::parse(bulletin, nullptr, /*allow_exceptions=*/false);
  if (!told.is_object()) return;
  const std::scoped_lock lock(mutex_);
  Voice& voice = voices_.at(rank);
  if (told.contains("node")) {
    remember(voice.history["cpu"], told["node"]["cpu"], "utilization_percent");
    int position = 0;
    for (const Json& gpu : told["node"]["gpus"])
      remember(voice.history[std::to_string(position++)], gpu, "utilization_percent");
  }
  if (told.contains("job")) {
    for (const char* key : job_series) remember(voice.history[key], told["job"], key);
  }
  voice.last = std::move(told);
  voice.silence.lap();
}

bool Board::heard_from_all() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::none_of(voices_, [](const Voice& voice) { return voice.last.is_null(); });
}

bool Board::is_stale(const Voice& voice) const {
  return voice.last.is_null() || voice.silence.seconds() > 2 * interval_ + 2;
}

Json Board::node_status(const Voice& voice) const {
  const bool heard = voice.last.contains("node");
  Json node{{"host", voice.host},
            {"stale", is_stale(voice)},
            {"age_seconds", heard ? Json(std::round(10 * voice.silence.seconds()) / 10) : Json()},
            {"drivers", Json::object()},
            {"problems", Json::array()},
            {"cpu", nullptr},
            {"gpus", Json::array()}};
  if (!heard) return node;
  node.update(voice.last["node"]);
  node["cpu"]["history"] = voice.history.at("cpu");
  Json& gpus = node["gpus"] = Json::array();
  std::set<std::string> shown;
  for (const std::size_t rank : voice.neighbours) {
    const Voice& neighbour = voices_[rank];
    if (!neighbour.last.contains("node") || (&neighbour != &voice && is_stale(neighbour))) continue;
    // Ranks see either the same GPUs, or each its own under the same numbers.
    std::string uuids;
    for (const Json& gpu : neighbour.last["node"]["gpus"]) uuids += gpu.at("uuid").dump();
    if (!shown.insert(uuids).second) continue;
    int position = 0;
    for (Json gpu : neighbour.last["node"]["gpus"]) {
      gpu["history"] = neighbour.history.at(std::to_string(position++));
      if (&neighbour != &voice) gpu["index"] = gpus.size();
      gpus.push_back(std::move(gpu));
    }
  }
  return node;
}

Json Board::job_status() const {
  const Voice& leader = voices_.front();
  if (!leader.last.contains("job")) return nullptr;
  Json job = leader.last["job"];
  for (const char* key : job_series) job["history"][key] = leader.history.at(key);
  for (const Voice& voice : voices_) {
    Json rank{{"rank", job["per_rank"].size()}, {"host", voice.host}, {"stale", is_stale(voice)}};
    const Json times = voice.last.contains("times") ? voice.last["times"] : Json();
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
  for (const Voice& voice : voices_) {
    if (!voice.neighbours.empty()) json["nodes"].push_back(node_status(voice));
  }
  json["job"] = job_status();
  return json;
}

}  // namespace residua
