#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "comm/heartbeat.h"

namespace residua {

/// Carries texts from any rank to rank 0, in pieces between the watchdog's heartbeats. Nobody waits
/// for a text, so a silent rank holds up no other. Only a rank's latest text matters, and an older
/// one may be dropped. Any thread may use the mailbox.
class Mailbox {
 public:
  using Listener = std::function<void(int rank, const std::string& text)>;

  /// Queues `text` from this process, whose rank is `rank`. It replaces a text that is still
  /// queued.
  void post(int rank, std::string text);
  /// Sets rank 0's listener, which is at once given each rank's latest undelivered text. When this
  /// returns, the previous listener is no longer running.
  void listen(Listener listener);

  // The watchdog's heartbeat thread calls these two.
  /// Offers `send` one piece after another, until it returns false or nothing is left.
  void send_pieces(int rank, const std::function<bool(const Heartbeat&)>& send);
  void receive_piece(const Heartbeat& piece);

 private:
  void deliver();

  std::mutex mutex_;
  /// The next text to send, and what remains of the one that is being sent.
  std::string queued_;
  std::string sending_;
  /// These hold, by sender, the text that is partly here and the last whole one.
  std::map<int, std::string> arriving_;
  std::map<int, std::string> undelivered_;
  Listener listener_;
};

}  // namespace residua
