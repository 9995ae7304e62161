#include "report/live/server.h"

#include <httplib.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/files.h"
#include "base/stopwatch.h"
#include "report/live/connections.h"
#include "report/live/metrics.h"
#include "report/pages.h"

namespace residua {
namespace {

using httplib::Request;
using httplib::Response;

/// Hands the library's connections to ours.
class ConnectionQueue final : public httplib::TaskQueue {
 public:
  explicit ConnectionQueue(int port) : connections_(port) {}

  /// Nothing in the library's older versions, and whether it was taken in the newer.
  using Taken = decltype(std::declval<TaskQueue>().enqueue({}));

  Taken enqueue(std::function<void()> serve) override {
    connections_.admit(serve);
    return static_cast<Taken>(true);
  }

  void shutdown() override { connections_.close(); }

 private:
  Connections connections_;
};

/// It takes as long wherever the two differ.
bool same_secret(std::string_view shown, std::string_view secret) {
  unsigned differing = shown.size() == secret.size() ? 0 : 1;
  for (std::size_t i = 0; i < std::min(shown.size(), secret.size()); ++i)
    differing |= static_cast<unsigned char>(shown[i] ^ secret[i]);
  return differing == 0;
}

}  // namespace

class LiveServer::Site : private httplib::Server {
 public:
  Site(Endpoint wanted, std::function<Json()> status)
      : endpoint(std::move(wanted)), status_(std::move(status)) {
    set_keep_alive_max_count(1);
    set_keep_alive_timeout(2);
    set_read_timeout(2);
    set_write_timeout(5);
    set_payload_max_length(1024);
    set_default_headers({{"Cache-Control", "no-store"},
                         {"X-Content-Type-Options", "nosniff"},
                         {"X-Frame-Options", "DENY"},
                         {"Referrer-Policy", "no-referrer"}});
    set_pre_routing_handler([this](const Request& request, Response& response) {
      answer(request, response);
      return HandlerResponse::Handled;
    });
    take_port();
    new_task_queue = [port = endpoint.port] { return new ConnectionQueue(port); };
    thread_ = std::thread([this] {
      // Its own priority, which the connections' threads inherit.
      setpriority(PRIO_PROCESS, 0, std::min(getpriority(PRIO_PROCESS, 0) + 10, 19));
      listen_after_bind();
      ended_ = true;
    });
  }

  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  ~Site() override {
    // stop() does nothing before the thread listens.
    while (!is_running() && !ended_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    stop();
    thread_.join();
  }

  Endpoint endpoint;

 private:
  void take_port() {
    // The library's own choice, SO_REUSEPORT, would let two jobs share a port unawares.
    set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    errno = 0;
    const int asked = endpoint.port;
    if (asked == 0) endpoint.port = bind_to_any_port(endpoint.address);
    if (asked == 0 ? endpoint.port > 0 : bind_to_port(endpoint.address, asked)) {
      ::listen(svr_sock_, 128);
    } else if (errno == EADDRINUSE) {
      fail_usage(for_option("serve"), "port {} is in use.", asked,
                 Remedy("Choose another, or 0 for any that is free."));
    } else if (errno == EACCES) {
      fail_usage(for_option("serve"), "only root may take port {}.", asked,
                 Remedy("Choose one above 1023."));
    } else {
      fail_usage(for_option("serve"), "cannot listen on {}.", endpoint.address,
                 Remedy("Give one of this host's addresses, or only a port."));
    }
  }

  void answer(const Request& request, Response& response) {
    const auto reply = [&](int status, const std::string& text, const char* type = "text/plain") {
      response.status = status;
      response.set_content(text, fmt::format("{}; charset=utf-8", type));
    };
    const std::string host = request.get_header_value("Host");
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      reply(405, "This server is read-only.\n");
    } else if (endpoint.token.empty() && !host.empty() && !is_loopback(host)) {
      // Or a web site could reach us by pointing its own name at loopback.
      reply(403, "Open this page as localhost, or start the job with RESIDUA_TOKEN set.\n");
    } else if (!endpoint.token.empty() && !shows_token(request)) {
      response.set_header("WWW-Authenticate", "Bearer");
      reply(401, "Add ?token=TOKEN to the address, or the header Authorization: Bearer TOKEN.\n");
    } else if (request.path == "/") {
      reply(200, live_page(), "text/html");
    } else if (request.path == "/api/status") {
      reply(200, recent(status_text_, [](const Json& json) { return text_of(json, -1); }),
            "application/json");
    } else if (request.path == "/metrics") {
      reply(200, recent(metrics_text_, prometheus_metrics), "text/plain; version=0.0.4");
    } else {
      reply(404, "There are /, /api/status and /metrics.\n");
    }
  }

  [[nodiscard]] bool shows_token(const Request& request) const {
    return same_secret(request.get_param_value("token"), endpoint.token) ||
           same_secret(request.get_header_value("Authorization"), "Bearer " + endpoint.token);
  }

  struct Rendering {
    std::string text;
    Stopwatch age;
  };

  /// Many clients cost no more rendering than one.
  std::string recent(Rendering& kept, std::string (*render)(const Json&)) {
    const std::scoped_lock lock(mutex_);
    if (kept.text.empty() || kept.age.seconds() > 0.5) kept = {render(status_()), {}};
    return kept.text;
  }

  std::function<Json()> status_;
  std::mutex mutex_;
  Rendering status_text_;
  Rendering metrics_text_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

LiveServer::LiveServer(Endpoint endpoint, std::function<Json()> status)
    : site_(std::make_unique<Site>(std::move(endpoint), std::move(status))) {}

LiveServer::~LiveServer() = default;

const Endpoint& LiveServer::endpoint() const { return site_->endpoint; }

}  // namespace residua
