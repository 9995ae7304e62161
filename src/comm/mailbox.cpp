#include "comm/mailbox.h"

#include <utility>

namespace residua {

void Mailbox::post(int rank, std::string text) {
  const std::scoped_lock lock(mutex_);
  (rank == 0 ? undelivered_[0] : queued_) = std::move(text);
  deliver();
}

void Mailbox::listen(Listener listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
  deliver();
}

// A piece carries its bytes in `error`. Its `code` is the number of bytes left, its own included.
void Mailbox::send_pieces(int rank, const std::function<bool(const Heartbeat&)>& send) {
  const std::scoped_lock lock(mutex_);
  if (sending_.empty()) sending_.swap(queued_);
  while (!sending_.empty()) {
    Heartbeat piece{rank, Activity::mail, 0, static_cast<std::int32_t>(sending_.size())};
    const std::size_t length = sending_.copy(piece.error.data(), piece.error.size());
    if (!send(piece)) return;
    sending_.erase(0, length);
  }
}

void Mailbox::receive_piece(const Heartbeat& piece) {
  const std::scoped_lock lock(mutex_);
  const auto rest = static_cast<std::size_t>(piece.code);
  std::string& text = arriving_[piece.rank];
  text.append(piece.error.data(), std::min(rest, piece.error.size()));
  if (rest > piece.error.size()) return;
  undelivered_[piece.rank] = std::exchange(text, {});
  deliver();
}

void Mailbox::deliver() {
  if (!listener_) return;
  for (const auto& [rank, text] : std::exchange(undelivered_, {})) listener_(rank, text);
}

}  // namespace residua
