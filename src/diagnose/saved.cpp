#include "diagnose/saved.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "bench/results.h"
#include "comm/launch/hosts.h"
#include "comm/launch_environment.h"
#include "train/run_folder.h"

namespace residua {
namespace {

std::string fit_for_a_file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  return text;
}

Evidence read_own_result(const std::filesystem::path& file) {
  Evidence evidence;
  using_result(file.string(), [&] {
    evidence = evidence_from(read_result(file).at("devices").at(0).at("evidence"));
  });
  bool sound = evidence.rank >= 0 && evidence.rank < evidence.ranks && evidence.ranks <= max_ranks;
  const auto expect_speeds = [&](const std::vector<double>& speeds, std::size_t fewest) {
    sound = sound && speeds.size() >= fewest &&
            std::ranges::all_of(speeds, [](double speed) { return speed > 0; });
  };
  for (const auto* speeds : {&evidence.own, &evidence.alone, &evidence.with_node, &evidence.soak})
    expect_speeds(*speeds, 0);
  for (const auto& [name, samples] : evidence.bandwidths) expect_speeds(samples, 1);
  for (const LinkTiming& link : evidence.links) {
    expect_speeds(link.bytes_per_second, 1);
    sound = sound && link.other_host != link.host;
  }
  for (const std::optional<JointRun>& run : {evidence.together, evidence.with_input}) {
    if (!run) continue;
    expect_speeds(run->step_seconds, 1);
    sound = sound && run->images_per_second > 0 && std::ssize(run->input_seconds) == evidence.ranks;
  }
  if (!sound)
    fail_data(in_file(file), "has an impossible rank or speed.", Remedy("Remove the file."));
  return evidence;
}

}  // namespace

std::filesystem::path diagnosis_folder(const std::optional<std::string>& requested) {
  if (requested) return *requested;
  const std::string name = find_launch_environment() ? job_identity() : new_run_name();
  return "runs/diagnose" + fit_for_a_file_name(name.empty() ? "" : "-" + name.substr(0, 100));
}

std::filesystem::path own_result_file(const std::filesystem::path& folder, const Evidence& own) {
  return folder / fmt::format("rank-{}-{}.json", own.rank, fit_for_a_file_name(own.host));
}

std::vector<std::filesystem::path> own_result_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (fnmatch(own_results_pattern, entry.path().filename().c_str(), 0) == 0)
      files.push_back(entry.path());
  }
  return files;
}

std::filesystem::path joint_result_file(const std::filesystem::path& folder) {
  return folder / "diagnosis.json";
}

Diagnosis judge_saved(const std::filesystem::path& folder, const Expectations& expectations) {
  std::vector<Evidence> found;
  for (const std::filesystem::path& file : own_result_files(folder))
    found.push_back(read_own_result(file));
  if (found.empty()) {
    fail_data(for_option("from", folder.string()), "holds no rank's result.",
              Remedy("Give the folder that diagnose named."));
  }
  std::ranges::sort(found, {}, &Evidence::time);
  std::map<Index, Evidence> by_rank;
  for (const Evidence& device : found) {
    // Without a job's name, only the time tells two starts apart.
    const Evidence& newest = found.back();
    if (device.job == newest.job && device.ranks == newest.ranks &&
        (!device.job.empty() || newest.time - device.time < 60)) {
      by_rank[device.rank] = device;
    }
  }
  ClusterEvidence evidence;
  for (Index rank = 0; rank < found.back().ranks; ++rank) {
    if (by_rank.contains(rank)) {
      const Evidence& device = evidence.devices.emplace_back(by_rank[rank]);
      std::ranges::copy(device.links, std::back_inserter(evidence.links));
    } else {
      evidence.absent_ranks.push_back(rank);
    }
  }
  if (evidence.absent_ranks.empty()) {
    evidence.together = evidence.devices.front().together;
    evidence.with_input = evidence.devices.front().with_input;
  }
  if (expectations.baseline) check_comparable(*expectations.baseline, found.back().workload);
  fail_shared_gpus(evidence.devices);
  const auto progress = [](const Evidence& device) { return device.phases.size(); };
  const std::vector<std::string> least = std::ranges::min(evidence.devices, {}, progress).phases;
  if (least.empty() || least.back() != last_phase)
    evidence.unfinished_phase = least.empty() ? "the own checks" : least.back();
  Diagnosis diagnosis = judge(std::move(evidence), expectations);
  diagnosis.folder = folder.string();
  return diagnosis;
}

}  // namespace residua
