#include "diagnose/peers.h"

#include <fmt/format.h>

#include <cmath>

#include "diagnose/baseline.h"

namespace residua {
namespace {

using Speeds = std::vector<double> Evidence::*;
using Changes = std::vector<std::optional<Change>>;

std::string kind_of(const Evidence& device) {
  const Workload& work = device.workload;
  // A GPU's speed and sums do not depend on the host's threads.
  return fmt::format("{}\n{}\n{} {} {} {} {}", device.device, device.device_name,
                     device.device_uuid.empty() ? device.threads : 0, work.model, work.batch_size,
                     work.image_size, work.precision);
}

/// The positions of the devices that have such speeds, in groups of two or more.
std::vector<std::vector<std::size_t>> peer_groups(const std::vector<Evidence>& devices,
                                                  Speeds speeds) {
  const bool all_busy = speeds == &Evidence::with_node || speeds == &Evidence::soak;
  std::map<std::string, Index> on_host;
  for (const Evidence& device : devices) on_host[device.host] += (device.*speeds).empty() ? 0 : 1;
  std::map<std::pair<std::string, Index>, std::vector<std::size_t>> by_kind;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Evidence& device = devices[i];
    if ((device.*speeds).empty() || !device.failures.empty()) continue;
    by_kind[{kind_of(device), all_busy ? on_host[device.host] : 0}].push_back(i);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [kind, members] : by_kind) {
    if (members.size() > 1) groups.push_back(std::move(members));
  }
  return groups;
}

Changes round_by_round(const std::vector<Evidence>& devices, Speeds speeds) {
  Changes changes(devices.size());
  for (const std::vector<std::size_t>& group : peer_groups(devices, speeds)) {
    std::size_t rounds = (devices[group.front()].*speeds).size();
    for (const std::size_t i : group) rounds = std::min(rounds, (devices[i].*speeds).size());
    std::map<std::size_t, std::vector<double>> ratios;
    for (std::size_t round = 0; round < rounds; ++round) {
      std::vector<double> sorted;
      sorted.reserve(group.size());
      for (const std::size_t i : group) sorted.push_back((devices[i].*speeds)[round]);
      std::ranges::sort(sorted);
      for (const std::size_t i : group) {
        const double own = (devices[i].*speeds)[round];
        ratios[i].push_back(std::log(own / median_of_others(sorted, own)));
      }
    }
    // It is asked after every round and of many devices, so it must be surer than usual.
    for (const std::size_t i : group)
      changes[i] = change_of(estimate_mean(ratios[i]), Confidence::percent99);
  }
  return changes;
}

/// From the last of so many `parts` of each device's speeds.
Changes level_by_level(const std::vector<Evidence>& devices, Speeds speeds, Index parts) {
  const auto speed_of = [&](std::size_t i) {
    const std::vector<double>& all = devices[i].*speeds;
    return speed_from({all.end() - divide_up(std::ssize(all), parts), all.end()});
  };
  Changes changes(devices.size());
  for (const std::vector<std::size_t>& group : peer_groups(devices, speeds)) {
    std::vector<double> levels;
    std::vector<double> errors;
    for (const std::size_t i : group) {
      levels.push_back(speed_of(i).value);
      errors.push_back(speed_of(i).error);
    }
    std::ranges::sort(levels);
    std::ranges::sort(errors);
    for (const std::size_t i : group) {
      const Estimate own = speed_of(i);
      const Estimate peers{median_of_others(levels, own.value), errors[errors.size() / 2],
                           own.degrees_of_freedom};
      changes[i] = change_of(own - peers, Confidence::percent99);
    }
  }
  return changes;
}

}  // namespace

double median_of_others(const std::vector<double>& sorted, double own) {
  const auto skipped =
      static_cast<std::size_t>(std::ranges::lower_bound(sorted, own) - sorted.begin());
  const auto at = [&](std::size_t position) {
    return sorted[position + (position >= skipped ? 1 : 0)];
  };
  const std::size_t count = sorted.size() - 1;
  return (at((count - 1) / 2) + at(count / 2)) / 2;
}

Changes alone_against_peers(const std::vector<Evidence>& devices) {
  return round_by_round(devices, &Evidence::alone);
}

Changes with_node_against_peers(const std::vector<Evidence>& devices) {
  return round_by_round(devices, &Evidence::with_node);
}

Changes own_against_peers(const std::vector<Evidence>& devices) {
  return level_by_level(devices, &Evidence::own, 1);
}

Changes hot_against_peers(const std::vector<Evidence>& devices) {
  return level_by_level(devices, &Evidence::soak, 3);
}

void give_up_shared_gpus(std::vector<Evidence>& devices) {
  std::map<std::pair<std::string, std::string>, Index> owners;
  for (Evidence& device : devices) {
    const auto [owner, first] = owners.try_emplace({device.host, device.device_uuid}, device.rank);
    if (first || device.device_uuid.empty()) continue;
    device.failures = {fmt::format("has no GPU of its own: it got that of rank {}", owner->second)};
    device.label = fmt::format("rank {}", device.rank);
    device.device_uuid.clear();
    device.checksum.clear();
    device.own.clear();
  }
}

std::vector<ChecksumVote> checksum_votes(const std::vector<Evidence>& devices) {
  const auto twins_of = [](const Evidence& device) {
    return std::pair(kind_of(device), device.libraries);
  };
  std::map<decltype(twins_of(devices.front())), std::map<std::string, Index>> counts;
  for (const Evidence& device : devices) {
    if (!device.checksum.empty()) ++counts[twins_of(device)][device.checksum];
  }
  std::vector<ChecksumVote> votes;
  for (const Evidence& device : devices) {
    ChecksumVote& vote = votes.emplace_back();
    if (device.checksum.empty()) continue;
    for (const auto& [checksum, count] : counts[twins_of(device)]) {
      vote.voters += count;
      Index& side = checksum == device.checksum ? vote.agreeing : vote.opposing;
      side = std::max(side, count);
    }
  }
  return votes;
}

}  // namespace residua
