#include "diagnose/baseline.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "bench/results.h"
#include "diagnose/hardware.h"

namespace residua {
namespace {

std::string describe_workload(const Workload& work) {
  return fmt::format("--model {} --batch-size {} --image-size {} --precision {}", work.model,
                     work.batch_size, work.image_size, work.precision);
}

void take_from_bench(const Json& run, Baseline& baseline) {
  if (run.at("ranks") != 1 || run.at("forward_only") != false || !run.at("data").is_null() ||
      run.at("batch_size") != run.at("global_batch_size") || run.at("verdict") == "fail") {
    fail_usage(for_option("baseline", baseline.file),
               "only a passed bench of one rank, training on synthetic images, can serve.",
               Remedy("Give one, or a result of diagnose."));
  }
  baseline.workload = {run.at("model"), run.at("batch_size"), run.at("image_shape").at(0),
                       run.at("precision")};
  Estimate speed = estimate_speed({step_seconds_in(run, baseline.file)});
  speed.value += std::log(static_cast<double>(baseline.workload.batch_size));
  baseline.device_speeds[""] = speed;
}

void take_hardware(const std::vector<Evidence>& devices, Baseline& baseline) {
  std::map<std::pair<std::string, std::string>, std::vector<double>> readings;
  std::map<std::pair<std::string, std::string>, std::vector<Estimate>> bandwidths;
  const std::vector<Health> hardware = hardware_of(devices);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    for (const auto& [name, value] : hardware[i])
      readings[{model_of(devices[i], name), name}].push_back(value);
    for (const auto& [name, samples] : devices[i].bandwidths) {
      if (!samples.empty() && std::ranges::min(samples) > 0)
        bandwidths[{name, bandwidth_kind(devices[i], name)}].push_back(estimate_bandwidth(samples));
    }
  }
  for (auto& [key, values] : readings) {
    std::ranges::sort(values);
    baseline.hardware[key.first][key.second] = values[values.size() / 2];
  }
  for (auto& [key, speeds] : bandwidths) {
    std::ranges::sort(speeds, {}, &Estimate::value);
    baseline.bandwidths[key.first][key.second] = speeds[speeds.size() / 2];
  }
}

void take_from_diagnosis(const Json& result, Baseline& baseline) {
  std::map<std::string, std::vector<Estimate>> by_name;
  std::vector<Evidence> sound;
  for (const Json& device : result.at("devices")) {
    const Evidence evidence = evidence_from(device.at("evidence"));
    const std::vector<double>& speeds = evidence.solo_speeds();
    if (device.at("verdict") == "fail" || speeds.empty() || std::ranges::min(speeds) <= 0) continue;
    baseline.workload = evidence.workload;
    by_name[evidence.device_name].push_back(speed_from(speeds));
    sound.push_back(evidence);
  }
  take_hardware(sound, baseline);
  std::size_t most = 0;
  for (auto& [name, speeds] : by_name) {
    std::ranges::sort(speeds, {}, &Estimate::value);
    baseline.device_speeds[name] = speeds[speeds.size() / 2];
    if (speeds.size() > most) baseline.device_speeds[""] = speeds[speeds.size() / 2];
    most = std::max(most, speeds.size());
  }
  if (by_name.empty())
    fail_data(for_option("baseline", baseline.file), "none of its devices passed.",
              Remedy("Choose another result."));

  std::vector<double> links;
  for (const Json& link : result.at("links")) links.push_back(link.at("bytes_per_second"));
  if (!links.empty()) baseline.link_bytes_per_second = quantile(links, 0.5);
  const Json& together = result.at("together");
  if (together.is_null() || together.at("images_per_second").is_null()) return;
  baseline.ranks = result.at("ranks");
  baseline.joint_speed = speed_from(
      JointRun{together.at("images_per_second"), step_seconds_in(together, baseline.file), {}, {}});
}

}  // namespace

Baseline read_baseline(const std::filesystem::path& file) {
  const Json result = read_result(file);
  Baseline baseline{file.string()};
  using_result(baseline.file, [&] {
    if (result.at("command") == "diagnose") {
      take_from_diagnosis(result, baseline);
    } else if (const std::vector<Json> runs = runs_in(result); runs.size() == 1) {
      take_from_bench(runs.front(), baseline);
    } else {
      fail_usage(for_option("baseline", baseline.file),
                 "expected a result of diagnose, or of a single bench.");
    }
  });
  return baseline;
}

void check_comparable(const Baseline& baseline, const Workload& workload) {
  if (baseline.workload == workload) return;
  fail_usage(for_option("baseline", baseline.file), "it timed {}, and this is {}.",
             describe_workload(baseline.workload), describe_workload(workload),
             Remedy("Leave those flags out."));
}

Estimate speed_from(const std::vector<double>& images_per_second) {
  std::vector<double> seconds(images_per_second.size());
  std::ranges::transform(images_per_second, seconds.begin(), [](double rate) { return 1 / rate; });
  return estimate_speed({seconds});
}

Estimate speed_from(const JointRun& run) {
  Estimate speed = estimate_speed({run.step_seconds});
  speed.value = std::log(run.images_per_second);
  return speed;
}

}  // namespace residua
