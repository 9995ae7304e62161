// Compares two results of bench or of `as`. Runs are paired only if they did the same work, so that
// a smaller model or batch cannot pass for a speed-up. Differences in hardware and software are
// only listed.
#include "bench/compare.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "bench/results.h"
#include "comm/launch/hosts.h"

namespace residua {
namespace {

using Facts = std::map<std::string, std::string>;

std::string plain_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : std::string(trim(text_of(value, -1)));
}

void add_facts(Facts& facts, const Json& run, const char* group, const char* prefix = "") {
  const Json members = run.value(group, Json::object());
  for (const auto& [name, value] : members.items()) facts[prefix + name] = plain_text(value);
}

std::vector<Difference> differences_between(const Facts& old_facts, const Facts& new_facts) {
  Facts all = old_facts;
  all.insert(new_facts.begin(), new_facts.end());
  std::vector<Difference> differences;
  for (const auto& entry : all) {
    const auto in = [&](const Facts& facts) {
      return facts.contains(entry.first) ? facts.at(entry.first) : "not set";
    };
    if (in(old_facts) != in(new_facts))
      differences.push_back({entry.first, in(old_facts), in(new_facts)});
  }
  return differences;
}

Facts platform_of(const Json& run) {
  Facts platform;
  for (const char* key : {"host", "device", "device_name", "threads", "version", "compiler"})
    platform[key] = plain_text(run.at(key));
  for (const char* key : {"commit", "tool"}) {
    if (run.value(key, Json()).is_string()) platform[key] = run[key];
  }
  add_facts(platform, run, "libraries");
  add_facts(platform, run, "system");
  std::map<std::string, std::set<std::string>> placed;
  for (const Json& place : run.value("placement", Json::array())) {
    for (const char* key : {"host", "device_name"}) placed[key].insert(plain_text(place.at(key)));
  }
  for (const auto& [key, values] : placed) {
    const std::vector<std::string> names(values.begin(), values.end());
    platform[key] = key == "host" ? slurm_host_list(names) : join(names, ", ");
  }
  return platform;
}

/// One or more runs of the same work.
struct TimedWork {
  [[nodiscard]] Estimate speed() const {
    Estimate estimate = estimate_speed(seconds);
    if (median_seconds) estimate.value = -std::log(*median_seconds);
    return estimate;
  }

  /// Returns nothing if the two did the same work.
  [[nodiscard]] std::vector<Difference> work_differences(const TimedWork& newer) const {
    std::vector<Difference> found = differences_between(work, newer.work);
    // Results of early versions record no options.
    return found.empty() && options && newer.options ? differences_between(*options, *newer.options)
                                                     : found;
  }

  std::string name;
  /// The images of a step, or 1 for an all-reduce.
  double images = 1;
  /// The step times of each run.
  std::vector<std::vector<double>> seconds;
  bool failed = false;
  Facts platform;
  Facts work = {};
  std::optional<Facts> options = {};
  /// Only an all-reduce has this.
  std::optional<double> median_seconds = {};
};

TimedWork timed_steps(const Json& run, const std::string& origin) {
  const int ranks = run.value("ranks", 1);
  TimedWork timed{
      fmt::format("{} {}, batch {}, {} px{}", run.at("model").get<std::string>(),
                  run.at("precision").get<std::string>(), run.at("batch_size").get<int>(),
                  run.at("image_shape").at(0).get<int>(),
                  ranks > 1 ? fmt::format(", {} ranks", ranks) : ""),
      run.at("global_batch_size").get<double>(),
      {step_seconds_in(run, origin)},
      run.at("verdict") == "fail",
      platform_of(run)};
  for (const char* key : {"model", "classes", "image_shape", "batch_size", "global_batch_size",
                          "ranks", "precision", "forward_only"}) {
    timed.work[key] = plain_text(run.at(key));
  }
  timed.work["data"] = run.at("data").is_null() ? "synthetic" : plain_text(run.at("data_format"));
  if (run.contains("options")) add_facts(timed.options.emplace(), run, "options", "--");
  return timed;
}

/// Takes the sizes that decide a training's speed: the smallest for the latency, a bucket of
/// gradients, and the largest for the bandwidth.
std::vector<TimedWork> timed_all_reduces(const Json& result, const std::string& origin) {
  const int ranks = result.at("ranks");
  if (ranks < 2)
    fail_usage(in_file(origin), "is the all-reduce of one rank, which exchanges nothing.",
               Remedy("Run it on several."));
  std::vector<TimedWork> all;
  for (const Json& timing : result.at("allreduce")) {
    const Index bytes = timing.at("bytes");
    if (bytes != 4 && bytes != Index{16} << 20 && bytes != Index{256} << 20) continue;
    const double median = timing.at("seconds");
    // Version 0.1.0 kept only the median, which then counts as exact.
    const auto repeats = timing.value("repeat_seconds", std::vector(5, median));
    if (repeats.empty() || std::min(median, std::ranges::min(repeats)) <= 0)
      fail_data(in_file(origin), "has no times, or some of zero.", Remedy("Run bench again."));
    all.push_back({.name = fmt::format("all-reduce of {}, {} ranks", format_bytes(bytes), ranks),
                   .seconds = {repeats},
                   .failed = result.at("verdict") == "fail",
                   .platform = platform_of(result),
                   .work = {{"all-reduce", format_bytes(bytes)}, {"ranks", std::to_string(ranks)}},
                   .median_seconds = median});
  }
  return all;
}

std::vector<TimedWork> read_timed_work(const std::filesystem::path& file) {
  const Json result = read_result(file);
  std::vector<TimedWork> all;
  using_result(file.string(), [&] {
    if (result.contains("allreduce")) all = timed_all_reduces(result, file.string());
    for (const Json& run : runs_in(result)) {
      TimedWork next = timed_steps(run, file.string());
      const auto same = std::ranges::find_if(
          all, [&](const TimedWork& earlier) { return earlier.work_differences(next).empty(); });
      if (same == all.end()) {
        all.push_back(std::move(next));
      } else {
        same->seconds.push_back(next.seconds.front());
        same->failed = same->failed || next.failed;
      }
    }
  });
  if (all.empty()) {
    fail_usage(in_file(file), "holds no timed steps.",
               Remedy("Give a result of bench or of residua as; for diagnose, use --baseline."));
  }
  return all;
}

WorkloadChange change_between(const TimedWork& older, const TimedWork* newer, double tolerance) {
  const Estimate before = older.speed();
  WorkloadChange result{older.name, older.images * std::exp(before.value)};
  if (newer == nullptr) {
    result.reason = "the new result lacks it";
  } else if (newer->failed) {
    result.verdict = Verdict::fail;
    result.reason = "its arithmetic failed a check";
  } else {
    const Estimate after = newer->speed();
    result.new_rate = newer->images * std::exp(after.value);
    result.change = change_of(after - before, Confidence::percent95);
    result.verdict = result.change->verdict(tolerance);
    if (result.verdict == Verdict::fail) result.reason = "slower than the tolerance allows";
    if (result.verdict == Verdict::inconclusive)
      result.reason = "too noisy to tell; give bench more --steps or --repeat, on idle nodes";
  }
  return result;
}

}  // namespace

Comparison compare_results(const std::filesystem::path& old_file,
                           const std::filesystem::path& new_file, double tolerance) {
  const std::vector<TimedWork> old_work = read_timed_work(old_file);
  const std::vector<TimedWork> new_work = read_timed_work(new_file);
  Comparison comparison{old_file.string(), new_file.string(), tolerance,
                        old_work.front().median_seconds.has_value()};
  bool any_alike = false;
  for (const TimedWork& older : old_work) {
    if (older.failed) {
      fail_data(in_file(old_file), "its arithmetic failed a check, so its speed is void.",
                Remedy("Choose another result."));
    }
    const auto alike = std::ranges::find_if(
        new_work, [&](const TimedWork& newer) { return older.work_differences(newer).empty(); });
    const TimedWork* newer = alike == new_work.end() ? nullptr : &*alike;
    if (newer != nullptr && !std::exchange(any_alike, true))
      comparison.differences = differences_between(older.platform, newer->platform);
    comparison.workloads.push_back(change_between(older, newer, tolerance));
    comparison.verdict = worse_of(comparison.verdict, comparison.workloads.back().verdict);
  }
  if (!any_alike) {
    const Difference first = old_work.front().work_differences(new_work.front()).front();
    fail_usage("the workloads differ: {} is {} in {} and {} in {}.", first.what, first.old_value,
               old_file.string(), first.new_value, new_file.string(),
               Remedy("Run bench with the same flags."));
  }
  return comparison;
}

}  // namespace residua
