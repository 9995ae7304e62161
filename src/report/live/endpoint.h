#pragma once

#include <string>

namespace residua {

/// Where the live page listens, and what a client must show.
struct Endpoint {
  std::string address = "127.0.0.1";
  /// Port 0 asks for any that is free.
  int port = 0;
  /// Clients need no token if this is empty.
  std::string token = {};
};

/// Parses --serve's PORT or ADDRESS:PORT. The token is RESIDUA_TOKEN. If that is not set and the
/// address is not loopback, a random one is drawn.
[[nodiscard]] Endpoint parse_endpoint(const std::string& text);

/// `host` is a name or an address, with or without a port.
[[nodiscard]] bool is_loopback(std::string_view host);

/// Returns rows with the page's address and the ssh line that reaches it from a laptop.
[[nodiscard]] std::string directions_to(const Endpoint& endpoint);

}  // namespace residua
