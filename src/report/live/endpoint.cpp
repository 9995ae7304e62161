#include "report/live/endpoint.h"

#include <algorithm>
#include <random>

#include "base/environment.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "report/rows.h"

namespace residua {
namespace {

constexpr const char* token_variable = "RESIDUA_TOKEN";

std::string choose_token(bool needed) {
  const auto given = variable(token_variable);
  if (!given) {
    std::random_device source;
    return needed ? fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source())
                  : "";
  }
  const auto fits_a_link = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  if (given->size() < 16 || !std::ranges::all_of(*given, fits_a_link)) {
    fail_usage("{}: expected 16 or more letters, digits, - and _.", token_variable,
               Remedy("Try openssl rand -hex 16."));
  }
  return *given;
}

}  // namespace

Endpoint parse_endpoint(const std::string& text) {
  Endpoint endpoint;
  const std::size_t colon = text.rfind(':');
  const Index port = parse_integer(text.substr(colon + 1)).value_or(-1);
  if (colon != std::string::npos) endpoint.address = text.substr(0, colon);
  std::erase_if(endpoint.address, [](char letter) { return letter == '[' || letter == ']'; });
  if (port < 0 || port > 65535 || endpoint.address.empty()) {
    fail_usage(for_option("serve", text),
               "expected a port such as 8080, or an address and one, as in 0.0.0.0:8080.");
  }
  if (endpoint.address == "localhost") endpoint.address = Endpoint{}.address;
  endpoint.port = static_cast<int>(port);
  endpoint.token = choose_token(/*needed=*/!is_loopback(endpoint.address));
  return endpoint;
}

bool is_loopback(std::string_view host) {
  if (host == "::1" || host == "[::1]" || host.starts_with("[::1]:")) return true;
  const std::string name = lowercase(host.substr(0, host.find(':')));
  return name == "localhost" ||
         (name.starts_with("127.") && name.find_first_not_of("0123456789.") == std::string::npos);
}

std::string directions_to(const Endpoint& endpoint) {
  const std::string host = host_name();
  const bool everywhere = endpoint.address == "0.0.0.0" || endpoint.address == "::";
  std::string address = everywhere ? host : endpoint.address;
  if (address.find(':') != std::string::npos) address = "[" + address + "]";
  // A token that the user chose may be in use elsewhere, so it stays out of the job's log.
  std::string query;
  if (!endpoint.token.empty())
    query =
        "?token=" + (variable(token_variable) ? std::string("$") + token_variable : endpoint.token);

  // Under a batch system, ssh goes through the login node from which the job was submitted.
  const std::string user = variable("USER") ? variable("USER").value() + "@" : "";
  const std::string login =
      variable("SLURM_SUBMIT_HOST").value_or(variable("PBS_O_HOST").value_or(host));
  std::string through = shell_word(user + login);
  if (login != host && is_loopback(endpoint.address))
    through = fmt::format("-J {} {}", through, shell_word(user + host));
  return row("page", fmt::format("http://{}:{}/{}", address, endpoint.port, query)) +
         row("laptop",
             fmt::format("ssh -N -L {} {}",
                         shell_word(fmt::format("{0}:{1}:{0}", endpoint.port, address)), through)) +
         row("", fmt::format("and open http://localhost:{}/{}", endpoint.port, query));
}

}  // namespace residua
