#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "comm/stall.h"

namespace residua {

/// Texts from any rank to rank 0, which travel in pieces between the heartbeats. Nobody waits for
/// one, so a silent rank holds up no other. Any thread may use it.
class Mailbox {
 public:
  using Listener = std::function<void(int rank, const std::string& text)>;

  /// It replaces a bulletin that has not begun to leave.
  void post(int rank, std::string text);
  /// On rank 0. It is told at once each rank's last bulletin that nobody has heard. Once another
  /// listener, or none, has replaced it, it is not running.
  void listen(Listener listener);

  // For the thread that passes heartbeats.
  /// Offers `send` piece after piece, until it takes no more.
  void send_pieces(int rank, const std::function<bool(const Heartbeat&)>& send);
  void receive_piece(const Heartbeat& piece);

 private:
  void tell_listener();

  std::mutex mutex_;
  std::string waiting_;
  std::string leaving_;
  // By rank.
  std::map<int, std::string> arriving_;
  std::map<int, std::string> unheard_;
  Listener listener_;
};

}  // namespace residua
