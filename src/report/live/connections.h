#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <thread>

namespace residua {

/// Gives each client of a port a thread, within limits that protect the rest of the process.
class Connections {
 public:
  explicit Connections(int port) : port_(port) {}
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections() { close(); }

  /// Waits for its turn, of which there are 25 a second. If 64 are open, all are hung up on: those
  /// that meant it will ask again.
  void admit(const std::function<void()>& serve);
  void close();

 private:
  struct Client {
    std::thread thread;
    std::atomic<bool> served = false;
  };

  int port_;
  std::chrono::steady_clock::time_point next_turn_;
  std::list<Client> clients_;
};

}  // namespace residua
