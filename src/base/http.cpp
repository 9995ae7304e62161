#include "base/http.h"

#include <dlfcn.h>

#include <exception>
#include <memory>

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/text.h"
#include "base/version.h"

namespace residua::http {
namespace {

/// The part of libcurl's interface that we use. It is declared here because the library is
/// optional.
struct Curl {
  struct Option {
    static constexpr int low_speed_limit = 19, low_speed_time = 20, follow_location = 52,
                         max_redirects = 68, connect_timeout = 78, no_signal = 99,
                         write_data = 10001, url = 10002, user_agent = 10018, headers = 10023,
                         header_data = 10029, authorities = 10065, write_function = 20011,
                         header_function = 20079;
  };

  void* (*open)();
  int (*set)(void* transfer, int option, ...);
  int (*perform)(void* transfer);
  void (*close)(void* transfer);
  const char* (*error_text)(int status);
  void* (*append)(void* list, const char* line);
  void (*free_list)(void* list);
};

Curl load_curl() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW);
  if (library == nullptr) library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
  if (library == nullptr) {
    fail("downloading needs libcurl.so.4, which is not installed.",
         Remedy("Run residua fetch on a machine that has it."));
  }
  Curl curl{};
  find_symbol(library, "curl_easy_init", curl.open);
  find_symbol(library, "curl_easy_setopt", curl.set);
  find_symbol(library, "curl_easy_perform", curl.perform);
  find_symbol(library, "curl_easy_cleanup", curl.close);
  find_symbol(library, "curl_easy_strerror", curl.error_text);
  find_symbol(library, "curl_slist_append", curl.append);
  find_symbol(library, "curl_slist_free_all", curl.free_list);
  return curl;
}

struct Transfer {
  const std::function<void(const Reply&, std::string_view)>& receive;
  Reply reply = {};
  std::exception_ptr thrown = {};
};

std::size_t take_header(char* text, std::size_t /*one*/, std::size_t length, void* context) {
  Reply& reply = static_cast<Transfer*>(context)->reply;
  const std::string_view line(text, length);
  const std::size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {
    reply = {parse_integer(line.substr(line.find(' ') + 1, 3)).value_or(0)};
  } else if (colon != std::string_view::npos) {
    reply.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return length;
}

// An exception must not pass through C.
std::size_t take_body(char* bytes, std::size_t /*one*/, std::size_t length, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.receive(transfer.reply, {bytes, length});
    return length;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

}  // namespace

Reply get(const std::string& url, const std::vector<std::string>& headers,
          const std::function<void(const Reply&, std::string_view)>& receive) {
  using Option = Curl::Option;
  static const Curl curl = load_curl();
  void* lines = nullptr;
  for (const std::string& header : headers) lines = curl.append(lines, header.c_str());
  const std::unique_ptr<void, void (*)(void*)> owned_lines(lines, curl.free_list);
  const std::unique_ptr<void, void (*)(void*)> handle(curl.open(), curl.close);
  const auto set = [&](int option, auto value) { curl.set(handle.get(), option, value); };

  Transfer transfer{receive};
  set(Option::url, url.c_str());
  set(Option::headers, lines);
  set(Option::user_agent, ("residua/" + program_version()).c_str());
  set(Option::follow_location, 1L);
  set(Option::max_redirects, 10L);
  set(Option::no_signal, 1L);
  // An offline node mostly drops packets, and does not refuse them.
  set(Option::connect_timeout, 10L);
  set(Option::low_speed_limit, 1L);
  set(Option::low_speed_time, 120L);
  set(Option::header_function, take_header);
  set(Option::header_data, &transfer);
  set(Option::write_function, take_body);
  set(Option::write_data, &transfer);
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto file = variable(name)) set(Option::authorities, file->c_str());
  }
  const int status = curl.perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (status != 0) transfer.reply.failure = curl.error_text(status);
  return transfer.reply;
}

}  // namespace residua::http
