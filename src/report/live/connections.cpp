#include "report/live/connections.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace residua {
namespace {

bool is_client_of(int socket, int port) {
  // A port lies at the same place in both families' addresses.
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  auto* const any = reinterpret_cast<sockaddr*>(&address);
  if (getsockname(socket, any, &length) != 0) return false;
  const bool ours = (address.sin6_family == AF_INET || address.sin6_family == AF_INET6) &&
                    ntohs(address.sin6_port) == port;
  return ours && getpeername(socket, any, &length) == 0;
}

/// The library keeps its sockets to itself, and would wait for ever on a client that drips.
void hang_up_on_clients_of(int port) {
  std::error_code error;
  using Entries = std::filesystem::directory_iterator;
  for (Entries entry("/proc/self/fd", error); !error && entry != Entries();
       entry.increment(error)) {
    const auto id = static_cast<int>(parse_integer(entry->path().filename().string()).value_or(-1));
    if (!is_client_of(id, port)) continue;
    // The number may be given to another socket at any moment, but not that of a copy.
    const Descriptor copy(dup(id));
    if (is_client_of(copy.id(), port)) shutdown(copy.id(), SHUT_RDWR);
  }
}

}  // namespace

void Connections::admit(const std::function<void()>& serve) {
  constexpr std::size_t most_open = 64;
  std::this_thread::sleep_until(next_turn_);
  next_turn_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(40);
  clients_.remove_if([](Client& client) {
    if (client.served) client.thread.join();
    return !client.thread.joinable();
  });
  if (clients_.size() >= most_open) close();
  Client& client = clients_.emplace_back();
  try {
    client.thread = std::thread([&client, serve] {
      serve();
      client.served = true;
    });
  } catch (const std::system_error&) {
    // With no thread to be had, its socket is closed by serving it after the hang-up.
    clients_.pop_back();
    hang_up_on_clients_of(port_);
    serve();
  }
}

void Connections::close() {
  hang_up_on_clients_of(port_);
  for (Client& client : clients_) client.thread.join();
  clients_.clear();
}

}  // namespace residua
