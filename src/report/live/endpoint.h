#pragma once

#include <string>

namespace residua {

/// Where the live page listens, and what a client must show.
struct Endpoint {
  std::string address = "127.0.0.1";
  /// Zero asks for any that is free.
  int port = 0;
  /// Empty for none.
  std::string token = {};
};

/// From --serve's PORT or ADDRESS:PORT. The token is RESIDUA_TOKEN; beyond loopback, one is drawn
/// if that is not set.
[[nodiscard]] Endpoint parse_endpoint(const std::string& text);

/// Of a name or an address, with or without a port.
[[nodiscard]] bool is_loopback(std::string_view host);

/// The page's address, and the ssh line that reaches it from a laptop.
[[nodiscard]] std::string directions_to(const Endpoint& endpoint);

}  // namespace residua
