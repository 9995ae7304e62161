#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "comm/mpi/table.h"

namespace residua {

/// Messages about a lost rank begin so, which tells `residua launch` that a restart may help.
inline constexpr std::string_view lost_contact = "lost contact";

enum class Activity : std::int32_t {
  /// Indexing, tuning, validating or saving, which may take any time.
  unhurried,
  stepping,
  /// For the other ranks.
  waiting,
  ended,
  /// From rank 0: all have ended, and may go.
  dismissed,
  /// No heartbeat, but a piece of a bulletin.
  posting,
};

/// What a rank tells rank 0 about itself several times a stall timeout, and the other way round.
struct Heartbeat {
  std::int32_t rank = 0;
  Activity activity = Activity::unhurried;
  /// How long it has been at that.
  float seconds = 0;
  /// Once it has ended: the exit code, and the error if there was one.
  std::int32_t code = 0;
  std::array<char, residua_mpi_note_bytes - 16> error{};
};

static_assert(sizeof(Heartbeat) == residua_mpi_note_bytes);

/// How a rank, or the whole job, ended.
struct ExitStatus {
  int code = 0;
  std::string error = {};
};

struct Peer {
  /// As in "rank 3 on node12".
  std::string name;
  Heartbeat last = {};
  double silent_seconds = 0;
};

/// A message that names those who have been silent for `timeout`, if any have.
[[nodiscard]] std::optional<std::string> find_silence(std::span<const Peer> peers, double timeout);
/// The same if all are alive, but none has moved for that long and some are waiting.
[[nodiscard]] std::optional<std::string> find_standstill(std::span<const Peer> peers,
                                                         double timeout);

}  // namespace residua
