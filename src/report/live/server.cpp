// The live page's HTTP server. cpp-httplib binds the port, parses requests and formats responses,
// but never touches a client's socket: its timeouts apply to each read or write, so a client that
// drips bytes could hold a thread, and with it the program's exit, for ever.
//
// Instead, each of a fixed number of workers accepts a connection, reads one request into memory,
// has the library answer it there, and sends the answer. Reading and sending each have a deadline
// as a whole, and end early when the server stops. While all workers are busy, new clients wait in
// the kernel's backlog, so none is dropped for what another does.
#include "report/live/server.h"

#include <httplib.h>
#include <poll.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "base/work_queue.h"
#include "report/live/status_text.h"
#include "report/pages.h"

namespace residua {
namespace {

using httplib::Request;
using httplib::Response;

constexpr int worker_count = 16;
constexpr int backlog = 128;
/// This allows 25 requests a second.
constexpr std::chrono::milliseconds accept_interval(40);
constexpr double request_seconds = 2;
constexpr double response_seconds = 10;
constexpr std::size_t max_request_bytes = 32768;

/// Compares in a time that does not reveal where the two differ.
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
    set_default_headers({{"Cache-Control", "no-store"},
                         {"X-Content-Type-Options", "nosniff"},
                         {"X-Frame-Options", "DENY"},
                         {"Referrer-Policy", "no-referrer"}});
    set_pre_routing_handler([this](const Request& request, Response& response) {
      answer(request, response);
      return HandlerResponse::Handled;
    });
    bind_port();
    workers_ = start_workers(worker_count, [this] { serve_clients(); }, "serve");
  }

  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  ~Site() override {
    stopping_ = true;
    ::shutdown(listener_.id(), SHUT_RDWR);  // This wakes the worker that is in accept4().
    for (std::thread& worker : workers_) worker.join();
  }

  Endpoint endpoint;

 private:
  void bind_port() {
    // The library's own choice, SO_REUSEPORT, would let two jobs share a port unawares.
    set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    errno = 0;
    const int asked = endpoint.port;
    if (asked == 0) endpoint.port = bind_to_any_port(endpoint.address);
    if (asked == 0 ? endpoint.port > 0 : bind_to_port(endpoint.address, asked)) {
      listener_ = Descriptor(svr_sock_);
      ::listen(listener_.id(), backlog);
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

  void serve_clients() {
    // On Linux this lowers the priority of the calling thread alone.
    setpriority(PRIO_PROCESS, 0, std::min(getpriority(PRIO_PROCESS, 0) + 10, 19));
    while (!stopping_) {
      const Descriptor client = accept_client();
      if (client.id() < 0) continue;
      const std::string request = receive_request(client.id());
      // The stream is read from its start and written at its end, so it serves both ways.
      httplib::detail::BufferStream stream;
      stream.write(request.data(), request.size());
      run_library(stream);
      send_response(client.id(), std::string_view(stream.get_buffer()).substr(request.size()));
    }
  }

  /// Lets one worker at a time accept, and only after a pause, which is what limits the rate.
  Descriptor accept_client() {
    const std::scoped_lock lock(accept_mutex_);
    if (!stopping_) std::this_thread::sleep_for(accept_interval);
    return Descriptor(accept4(listener_.id(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  }

  /// Waits until the socket is ready, and returns false if `seconds` have passed on `clock` first
  /// or the server stops. A socket that is ready counts even after the deadline, so that a client
  /// is not dropped because a busy node kept this thread from running.
  [[nodiscard]] bool await(pollfd socket, const Stopwatch& clock, double seconds) const {
    for (bool late = false; !late && !stopping_;) {
      late = clock.seconds() > seconds;
      if (poll(&socket, 1, /*milliseconds=*/late ? 0 : 100) > 0) return true;
    }
    return false;
  }

  /// Reads up to the end of the headers, since no route takes a body. A request that is too slow or
  /// too long is cut short, and the library then refuses it.
  [[nodiscard]] std::string receive_request(int socket) const {
    const Stopwatch clock;
    std::string request;
    while (request.find("\r\n\r\n") == std::string::npos && request.size() < max_request_bytes &&
           await({socket, POLLIN, 0}, clock, request_seconds)) {
      std::array<char, 4096> piece{};
      const ssize_t count = recv(socket, piece.data(), piece.size(), 0);
      if (count <= 0) break;
      request.append(piece.data(), count);
    }
    return request;
  }

  void send_response(int socket, std::string_view response) const {
    const Stopwatch clock;
    while (!response.empty() && await({socket, POLLOUT, 0}, clock, response_seconds)) {
      const ssize_t count = send(socket, response.data(), response.size(), MSG_NOSIGNAL);
      if (count <= 0) break;
      response.remove_prefix(count);
    }
  }

  /// Has the library parse the request in `stream`, call answer() and write the response. This is a
  /// template because newer versions also take the two ends' addresses, which answer() ignores.
  void run_library(auto& stream) {
    // With many ranges or with compression, a client could make one response arbitrarily costly.
    const auto simplify = [](Request& request) {
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    };
    bool closed = false;
    if constexpr (requires { this->process_request(stream, true, closed, nullptr); }) {
      process_request(stream, /*close_connection=*/true, closed, simplify);
    } else {
      process_request(stream, "", 0, "", 0, /*close_connection=*/true, closed, simplify);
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
      // This stops DNS rebinding, in which a web site points its own name at loopback.
      reply(403, "Open this page as localhost, or start the job with RESIDUA_TOKEN set.\n");
    } else if (!endpoint.token.empty() && !shows_token(request)) {
      response.set_header("WWW-Authenticate", "Bearer");
      reply(401, "Add ?token=TOKEN to the address, or the header Authorization: Bearer TOKEN.\n");
    } else if (request.path == "/" || request.path == "/gpustat.html") {
      reply(200, live_page(), "text/html");
    } else if (request.path == "/api/status") {
      reply(200, cached(status_text_, [](const Json& json) { return text_of(json, -1); }),
            "application/json");
    } else if (request.path == "/gpustat.txt" || request.path == "/gpustat.ansi") {
      reply(200, cached(table_text_, node_table));
    } else if (request.path == "/metrics") {
      reply(200, cached(metrics_text_, prometheus_metrics), "text/plain; version=0.0.4");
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

  /// Renders the status at most twice a second, so that many clients cost no more than one.
  std::string cached(Rendering& cache, std::string (*render)(const Json&)) {
    const std::scoped_lock lock(render_mutex_);
    if (cache.text.empty() || cache.age.seconds() > 0.5) cache = {render(status_()), {}};
    return cache.text;
  }

  std::function<Json()> status_;
  std::mutex render_mutex_;
  Rendering status_text_;
  Rendering metrics_text_;
  Rendering table_text_;
  Descriptor listener_;
  std::mutex accept_mutex_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

LiveServer::LiveServer(Endpoint endpoint, std::function<Json()> status)
    : site_(std::make_unique<Site>(std::move(endpoint), std::move(status))) {}

LiveServer::~LiveServer() = default;

const Endpoint& LiveServer::endpoint() const { return site_->endpoint; }

}  // namespace residua
