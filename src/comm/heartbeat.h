// The messages of the watchdog's protocol, and the tests that find a stall in them. watchdog.h
// describes the protocol.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "comm/mpi/table.h"

namespace residua {

/// Every error about a lost or stuck rank begins with these words. `residua launch` looks for them
/// on standard error to tell whether a restart may help.
inline constexpr std::string_view lost_contact = "lost contact";

enum class Activity : std::int32_t {
  /// The rank is indexing, tuning, validating or saving, which may take any time.
  unbounded,
  stepping,
  /// The rank is waiting for the others in a collective.
  waiting,
  ended,
  /// Rank 0 sends this once all ranks have ended, to let them leave MPI.
  dismissed,
  /// The message is no heartbeat, but a piece of a Mailbox's text.
  mail,
};

/// A rank's status, as it travels between rank 0 and the others. Its bytes are one MPI note.
struct Heartbeat {
  std::int32_t rank = 0;
  Activity activity = Activity::unbounded;
  /// How long the rank has been at this activity.
  float seconds = 0;
  /// A rank that has ended or failed gives its exit code here, and its error if it had one.
  std::int32_t code = 0;
  std::array<char, residua_mpi_note_bytes - 16> error{};
};

static_assert(sizeof(Heartbeat) == residua_mpi_note_bytes);

/// How a rank, or the whole job, ended.
struct ExitStatus {
  int code = 0;
  std::string error = {};
};

/// What the watchdog knows about one rank.
struct Peer {
  /// The name is for messages, as in "rank 3 on node12".
  std::string name;
  Heartbeat last = {};
  double silent_seconds = 0;
};

/// Returns an error that names the silent ranks, if any has been silent for `timeout` seconds.
[[nodiscard]] std::optional<std::string> find_silence(std::span<const Peer> peers, double timeout);
/// Returns an error if some ranks are waiting and none has moved on for `timeout` seconds. A rank
/// whose activity is unbounded counts as moving.
[[nodiscard]] std::optional<std::string> find_standstill(std::span<const Peer> peers,
                                                         double timeout);

}  // namespace residua
