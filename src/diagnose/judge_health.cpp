// Judges what the hardware says of itself, and its bandwidths. A part is judged against the same
// part of like devices and of the baseline, and a counter of errors by how it grew under the load.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "diagnose/hardware.h"
#include "diagnose/judgement.h"
#include "diagnose/peers.h"

namespace residua {
namespace {

/// Something of which more is better.
struct Part {
  const char* name;
  /// This words a reading, after it has been divided by `unit`.
  const char* format;
  double unit = 1;
  /// Sound hardware may be this much below its like, as a share.
  double slack = 0;
  /// A cluster may have a few nodes with more on purpose.
  bool varies_by_design = false;
};

constexpr double gibibyte = 1 << 30;
constexpr std::array hardware_parts{
    Part{health::processors, "{:g} processors"},
    Part{health::host_memory, "{:.0f} GiB of memory", gibibyte, 0.02, true},
    Part{health::fabric_rate, "{:g} Gbit/s of active fabric ports", 1e9},
    Part{health::gpus, "{:g} GPUs"},
    Part{health::threads, "{:g} threads"},
    Part{health::gpu_memory, "{:.1f} GiB of memory", gibibyte, 0.02},
    Part{health::ecc_enabled, "ECC mode {:g}"},
    Part{health::pcie_width, "{:g} PCIe lanes"},
    Part{health::nvlinks_up, "{:g} NVLinks up"}};

struct ErrorCounter {
  const char* name;
  const char* words;
  /// Sound hardware may count this many during one diagnosis.
  double allowed;
  /// The verdict on more than `old_allowed` from before the diagnosis.
  Verdict if_old = Verdict::pass;
  double old_allowed = 0;
};

// The 80 replays are the limit of DCGM's PCIe test.
constexpr std::array error_counters{
    ErrorCounter{health::uncorrected, "uncorrected ECC errors", 0, Verdict::fail},
    ErrorCounter{health::host_uncorrected, "uncorrected ECC errors", 0, Verdict::fail},
    ErrorCounter{health::corrected, "corrected ECC errors", 10, Verdict::inconclusive, 1000},
    ErrorCounter{health::host_corrected, "corrected ECC errors", 10, Verdict::inconclusive, 1000},
    ErrorCounter{health::remapped_rows, "remapped rows", 0},
    ErrorCounter{health::pcie_replays, "PCIe replays", 80, Verdict::pass, 1000},
    ErrorCounter{health::nvlink_errors, "NVLink errors", 100, Verdict::pass, 1000}};

Figure reading_in(const Health& readings, const char* name) {
  const auto found = readings.find(name);
  return found == readings.end() ? Figure() : found->second;
}

bool is_of_host(std::string_view name) { return name.starts_with("host_"); }

class HealthJudge {
 public:
  explicit HealthJudge(Diagnosis& diagnosis)
      : diagnosis_(diagnosis),
        devices_(diagnosis.evidence.devices),
        hardware_(hardware_of(devices_)) {}

  void run() {
    for (const Part& part : hardware_parts) judge_part(part);
    for (const ErrorCounter& counter : error_counters) {
      for (const Owner& owner : owners_of(counter.name)) judge_counter(counter, owner);
    }
    for (std::size_t i = 0; i < devices_.size(); ++i) judge_state(diagnosis_.devices[i], i);
    judge_bandwidth(bandwidth::memory, "memory bandwidth");
    judge_bandwidth(bandwidth::upload, "host-to-device bandwidth");
    judge_bandwidth(bandwidth::peer, "GPU-to-GPU bandwidth");
    judge_bandwidth(bandwidth::slower_peer, "bandwidth to the farther GPU");
    judge_unread_gpus();
    judge_odd_processors();
  }

 private:
  /// A device, or a node with the device whose rank has read the host's hardware.
  struct Owner {
    Finding* finding;
    std::size_t device;
    Index ranks_on_host;
  };

  [[nodiscard]] std::vector<Owner> owners_of(const char* reading) {
    std::vector<Owner> owners;
    for (NodeFinding& node : diagnosis_.nodes) {
      for (const std::size_t i : node.devices) {
        if (!hardware_[i].contains(reading) || devices_[i].device_name.empty()) continue;
        owners.push_back(
            {is_of_host(reading) ? static_cast<Finding*>(&node) : &diagnosis_.devices[i], i,
             std::ssize(node.devices)});
        if (is_of_host(reading)) break;
      }
    }
    return owners;
  }

  void judge_part(const Part& part) {
    const Expectations& expected = diagnosis_.expectations;
    // The user's word on the GPUs, which judgement.cpp checks, replaces that of the like.
    if (std::string_view(part.name) == health::gpus && (expected.gpus || expected.only_cpus))
      return;
    // A rank's threads depend on how many ranks share its node, which may differ from the baseline.
    const bool is_share = std::string_view(part.name) == health::threads;
    const auto kind_of = [&](const Owner& owner) {
      return std::pair(model_of(devices_[owner.device], part.name),
                       is_share ? owner.ranks_on_host : 0);
    };
    const std::vector<Owner> owners = owners_of(part.name);
    std::map<std::pair<std::string, Index>, std::vector<double>> like;
    for (const Owner& owner : owners)
      like[kind_of(owner)].push_back(hardware_[owner.device].at(part.name));
    for (auto& [kind, values] : like) std::ranges::sort(values);
    for (const Owner& owner : owners) {
      const Figure before = is_share ? Figure() : in_baseline(owner.device, part.name);
      judge_amount(owner, part, like[kind_of(owner)], before);
    }
  }

  [[nodiscard]] Figure in_baseline(std::size_t device, const char* name) const {
    const std::optional<Baseline>& baseline = diagnosis_.expectations.baseline;
    const std::string model = model_of(devices_[device], name);
    if (!baseline || !baseline->hardware.contains(model)) return std::nullopt;
    return reading_in(baseline->hardware.at(model), name);
  }

  /// `like` is sorted, and includes the owner's own reading.
  void judge_amount(const Owner& owner, const Part& part, const std::vector<double>& like,
                    Figure in_baseline) const {
    const double own = hardware_[owner.device].at(part.name);
    const double enough = own * (1 + part.slack);
    const auto words = [&](double value) {
      return fmt::format(fmt::runtime(part.format), value / part.unit);
    };
    if (in_baseline > enough) {
      owner.finding->add(Verdict::fail, fmt::format("has {}, where the baseline has {}", words(own),
                                                    words(in_baseline.value())));
      return;
    }
    const Index better = like.end() - std::ranges::upper_bound(like, enough);
    if (better == 0) return;
    // If only a minority has more, either side may be the odd one, unless a baseline has spoken.
    const Verdict doubt =
        part.varies_by_design || in_baseline ? Verdict::pass : Verdict::inconclusive;
    owner.finding->add(
        2 * better >= std::ssize(like) ? Verdict::fail : doubt,
        fmt::format("has {}, where {} of its like {} {}", words(own), better,
                    better == 1 ? "has" : "have", words(like[like.size() - 1 - better / 2])));
  }

  void judge_unread_gpus() {
    std::set<std::string> readable;
    for (const Owner& owner : owners_of(health::gpu_memory))
      readable.insert(devices_[owner.device].device_name);
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      if (devices_[i].device_uuid.empty() || hardware_[i].contains(health::gpu_memory)) continue;
      const bool is_odd =
          readable.contains(devices_[i].device_name) || in_baseline(i, health::gpu_memory);
      if (is_odd || devices_[i].health_before.contains(health::processors))
        diagnosis_.devices[i].add(is_odd ? Verdict::inconclusive : Verdict::pass,
                                  "its error counters and links cannot be read");
    }
  }

  /// Finds a node whose host is the only one of its model among those with its kind of device.
  void judge_odd_processors() {
    const std::vector<Owner> nodes = owners_of(health::processors);
    for (const Owner& node : nodes) {
      const auto count_like = [&](const char* reading) {
        return std::ranges::count(
            nodes, model_of(devices_[node.device], reading),
            [&](const Owner& other) { return model_of(devices_[other.device], reading); });
      };
      if (count_like(health::processors) == 1 && count_like(health::gpus) > 1 &&
          !in_baseline(node.device, health::processors)) {
        node.finding->add(
            Verdict::inconclusive,
            fmt::format(
                "no other node has its processors ({}), so only a --baseline can judge its host",
                devices_[node.device].processor));
      }
    }
  }

  void judge_counter(const ErrorCounter& counter, const Owner& owner) const {
    const double before = hardware_[owner.device].at(counter.name);
    const double grown =
        reading_in(devices_[owner.device].health_after, counter.name).value_or(before) - before;
    if (before > counter.old_allowed) {
      owner.finding->add(counter.if_old,
                         fmt::format("{}: {:.0f} from earlier", counter.words, before));
    }
    if (grown > 0) {
      owner.finding->add(grown > counter.allowed ? Verdict::fail : Verdict::pass,
                         fmt::format("{}: {:.0f} new under load", counter.words, grown));
    }
  }

  void judge_state(Finding& finding, std::size_t i) const {
    const Health& before = hardware_[i];
    const Health& after = devices_[i].health_after;
    const auto ever = [&](const char* name) {
      return reading_in(before, name) > 0.0 || reading_in(after, name) > 0.0;
    };
    if (ever(health::remap_failed))
      finding.add(Verdict::fail, "a bad memory row could not be remapped");
    if (ever(health::remap_pending))
      finding.add(Verdict::fail, "bad memory stays in use until the GPU is reset");
    const Figure lanes = reading_in(before, health::pcie_width);
    if (const Figure most = reading_in(before, health::pcie_max_width); lanes && lanes < most)
      finding.add(Verdict::pass,
                  fmt::format("uses {:g} of its {:g} PCIe lanes", *lanes, most.value()));
    if (after.empty()) return;
    if (before.contains(health::gpu_memory) && !after.contains(health::gpu_memory)) {
      finding.add(Verdict::fail, "its sensors stopped answering under load");
      return;
    }
    for (const auto& [name, words] :
         {std::pair(health::nvlinks_up, "NVLinks"), {health::pcie_width, "PCIe lanes"}}) {
      if (const Figure left = reading_in(after, name); left && left < reading_in(before, name)) {
        finding.add(Verdict::fail, fmt::format("went from {:g} to {:g} {} under load",
                                               before.at(name), *left, words));
      }
    }
  }

  /// Returns whether the baseline has that bandwidth, given by its name and its kind.
  bool judge_against_baseline(Finding& finding, const Estimate& speed,
                              const std::pair<std::string, std::string>& key,
                              const std::string& words) const {
    const std::optional<Baseline>& baseline = diagnosis_.expectations.baseline;
    if (!baseline || !baseline->bandwidths.contains(key.first)) return false;
    const std::map<std::string, Estimate>& kinds = baseline->bandwidths.at(key.first);
    if (!kinds.contains(key.second)) {
      finding.add(
          Verdict::inconclusive,
          fmt::format("the baseline's {} is of other hardware, threads or --test-memory", words));
      return false;
    }
    judge_speed(finding, change_of(speed - kinds.at(key.second), Confidence::percent99),
                diagnosis_.expectations.bandwidth_tolerance(), "the baseline's " + words);
    return true;
  }

  void judge_bandwidth(const std::string& name, const std::string& words) {
    std::map<std::string, std::vector<std::size_t>> by_kind;
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      if (devices_[i].bandwidths.contains(name))
        by_kind[bandwidth_kind(devices_[i], name)].push_back(i);
    }
    const double tolerance = diagnosis_.expectations.bandwidth_tolerance();
    for (const auto& [kind, members] : by_kind) {
      std::vector<Estimate> speeds;
      speeds.reserve(members.size());
      for (const std::size_t i : members)
        speeds.push_back(estimate_bandwidth(devices_[i].bandwidths.at(name)));
      std::vector<Standing> standings;
      if (members.size() > 1) standings = compare_speeds(speeds, tolerance);
      for (std::size_t member = 0; member < members.size(); ++member) {
        Finding& finding = diagnosis_.devices[members[member]];
        if (judge_against_baseline(finding, speeds[member], {name, kind}, words) &&
            !standings.empty())
          standings[member].against_few.reset();
        if (!standings.empty()) judge_standing(finding, standings[member], tolerance, "' " + words);
      }
    }
  }

  Diagnosis& diagnosis_;
  const std::vector<Evidence>& devices_;
  std::vector<Health> hardware_;
};

}  // namespace

void judge_health(Diagnosis& diagnosis) { HealthJudge(diagnosis).run(); }

}  // namespace residua
