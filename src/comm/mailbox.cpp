#include "comm/mailbox.h"

#include <utility>

namespace residua {

void Mailbox::post(int rank, std::string text) {
  const std::scoped_lock lock(mutex_);
  (rank == 0 ? unheard_[0] : waiting_) = std::move(text);
  tell_listener();
}

void Mailbox::listen(Listener listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
  tell_listener();
}

// A piece's code is the length of the rest of its text, itself included.
void Mailbox::send_pieces(int rank, const std::function<bool(const Heartbeat&)>& send) {
  const std::scoped_lock lock(mutex_);
  if (leaving_.empty()) leaving_.swap(waiting_);
  while (!leaving_.empty()) {
    Heartbeat piece{rank, Activity::posting, 0, static_cast<std::int32_t>(leaving_.size())};
    const std::size_t length = leaving_.copy(piece.error.data(), piece.error.size());
    if (!send(piece)) return;
    leaving_.erase(0, length);
  }
}

void Mailbox::receive_piece(const Heartbeat& piece) {
  const std::scoped_lock lock(mutex_);
  const auto rest = static_cast<std::size_t>(piece.code);
  std::string& text = arriving_[piece.rank];
  text.append(piece.error.data(), std::min(rest, piece.error.size()));
  if (rest > piece.error.size()) return;
  unheard_[piece.rank] = std::exchange(text, {});
  tell_listener();
}

void Mailbox::tell_listener() {
  if (!listener_) return;
  for (const auto& [rank, text] : std::exchange(unheard_, {})) listener_(rank, text);
}

}  // namespace residua
