#include "comm/heartbeat.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/text.h"

namespace residua {
namespace {

template <class Test>
std::string names_of(std::span<const Peer> peers, const Test& test) {
  constexpr std::size_t max_named = 8;
  std::vector<std::string> names;
  for (const Peer& peer : peers) {
    if (test(peer)) names.push_back(peer.name);
  }
  if (const std::size_t count = names.size(); count > max_named) {
    names.resize(max_named);
    names.push_back(fmt::format("and {} more", count - max_named));
  }
  return join(names, ", ");
}

}  // namespace

std::optional<std::string> find_silence(std::span<const Peer> peers, double timeout) {
  const auto silent_for = [](double seconds) {
    return [=](const Peer& peer) { return peer.silent_seconds > seconds; };
  };
  if (std::ranges::none_of(peers, silent_for(timeout))) return std::nullopt;
  // Ranks that were lost together were last heard at slightly different times.
  return fmt::format("{} with {}: no word for {:.0f} s. Check the host and the network.",
                     lost_contact, names_of(peers, silent_for(0.7 * timeout)), timeout);
}

std::optional<std::string> find_standstill(std::span<const Peer> peers, double timeout) {
  const auto moves = [=](const Peer& peer) {
    return peer.last.activity == Activity::unbounded || peer.last.seconds <= timeout;
  };
  const auto waits = [](const Peer& peer) { return peer.last.activity == Activity::waiting; };
  if (std::ranges::any_of(peers, moves) || std::ranges::none_of(peers, waits)) return std::nullopt;
  const auto has_ended = [](const Peer& peer) { return peer.last.activity == Activity::ended; };
  if (const std::string ended = names_of(peers, has_ended); !ended.empty()) {
    return fmt::format(
        "{} with {}: it has finished, and the others have waited {:g} s for it. Have every rank "
        "make the same calls.",
        lost_contact, ended, timeout);
  }
  const std::string laggards = names_of(peers, std::not_fn(waits));
  if (laggards.empty()) {
    return fmt::format(
        "{}: every rank has waited {:g} s for the others. Check the network and the devices, or "
        "raise --stall-timeout.",
        lost_contact, timeout);
  }
  return fmt::format(
      "{} with {}: the others have waited {:g} s for it. Check its device and its storage, or "
      "raise --stall-timeout.",
      lost_contact, laggards, timeout);
}

}  // namespace residua
