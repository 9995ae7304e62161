#include "comm/launch/hosts.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/batch_job.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"

namespace residua {
namespace {

/// `positions` gives each host's place in `hosts`.
void add_host(HostList& hosts, std::map<std::string, std::size_t>& positions,
              std::string_view entry, const Subject& origin) {
  std::string words(entry);
  std::ranges::replace_if(
      words, [](char c) { return c == ' ' || c == '\t' || c == ':' || c == '='; }, '\n');
  const std::vector<std::string> parts = lines_with_text(words);
  const std::string host = parts.empty() ? "" : parts.front();
  // Launchers hand host names to a shell, so only harmless characters may pass.
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  if (host.empty() || host.front() == '-' || !std::ranges::all_of(host, allowed)) {
    fail_usage(origin, "\"{}\" is not a host's name.", host,
               Remedy("Use letters, digits, '.', '-' and '_'."));
  }
  auto count = std::ranges::find(parts, "slots", lowercase);
  count = count == parts.end() ? parts.begin() + 1 : count + 1;
  const Index slots =
      parts.size() == 1 ? 1 : parse_integer(count == parts.end() ? "" : *count).value_or(0);
  if (slots < 1 || slots > max_ranks) {
    fail_usage(origin, "\"{}\" does not say how many ranks.", trim(entry),
               Remedy("Write {}:4 for four.", host));
  }
  const auto [position, added] = positions.emplace(host, hosts.size());
  if (added) hosts.push_back({host, 0});
  hosts[position->second].slots += slots;
  constexpr Index max_hosts = 100'000;
  if (std::ssize(hosts) > max_hosts)
    fail_usage(origin, "more than the limit of {} hosts.", format_count(max_hosts),
               Remedy("Check that it is a list of hosts."));
}

}  // namespace

HostList parse_hosts(std::string_view text, const std::string& origin) {
  HostList hosts;
  std::map<std::string, std::size_t> positions;
  for (const std::string_view entry : split(text, ',')) {
    if (!trim(entry).empty()) add_host(hosts, positions, entry, in_file(origin));
  }
  if (hosts.empty()) fail_usage(in_file(origin), "names no host.", Remedy("Write it as a:4,b:4."));
  return hosts;
}

HostList read_hostfile(const std::filesystem::path& file) {
  const Bytes bytes = read_file(file, Index{16} << 20, ErrorKind::usage);
  const std::string text = decode_text(as_text(bytes), file.string(), ErrorKind::usage);
  HostList hosts;
  std::map<std::string, std::size_t> positions;
  Index number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view entry = trim(line.substr(0, line.find('#')));
    ++number;
    if (!entry.empty()) add_host(hosts, positions, entry, in_file(file, number));
  }
  if (hosts.empty())
    fail_usage(in_file(file), "names no host.", Remedy("Write lines such as \"a slots=4\"."));
  return hosts;
}

Index total_slots(const HostList& hosts) {
  Index total = 0;
  for (const HostSlots& host : hosts) total += host.slots;
  return total;
}

HostList first_slots(const HostList& hosts, Index ranks) {
  if (total_slots(hosts) < ranks) {
    fail_usage("-np {}: the hosts have only {} slots.", ranks, total_slots(hosts),
               Remedy("Add hosts or slots."));
  }
  HostList used;
  for (auto host = hosts.begin(); ranks > 0; ranks -= used.back().slots, ++host) {
    used.push_back({host->host, std::min(host->slots, ranks)});
  }
  return used;
}

HostList spread_over(const HostList& hosts, Index ranks) {
  HostList used;
  for (Index left = std::ssize(hosts); ranks > 0; ranks -= used.back().slots, --left) {
    used.push_back({hosts[used.size()].host, divide_up(ranks, left)});
  }
  return used;
}

std::string format_hosts(const HostList& hosts) {
  std::vector<std::string> entries;
  for (const auto& [host, slots] : hosts) entries.push_back(fmt::format("{}:{}", host, slots));
  return join(entries, ",");
}

std::string slurm_host_list(const std::vector<std::string>& hosts) {
  // The key is the name before its last digits, and the number of those.
  std::map<std::pair<std::string, std::size_t>, std::set<Index>> numbered;
  for (const std::string& host : hosts) {
    const std::string name = short_host_name(host);
    const std::size_t stem = name.find_last_not_of("0123456789") + 1;
    if (const auto number = parse_integer(name.substr(stem))) {
      numbered[{name.substr(0, stem), name.size() - stem}].insert(*number);
    } else {
      numbered[{name, 0}];
    }
  }
  std::vector<std::string> entries;
  for (const auto& [key, numbers] : numbered) {
    const std::string ranges = format_ranges({numbers.begin(), numbers.end()}, key.second);
    entries.push_back(key.first + (numbers.size() > 1 ? "[" + ranges + "]" : ranges));
  }
  return join(entries, ",");
}

}  // namespace residua
