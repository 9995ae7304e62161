#include "base/http.h"

#include <curl/curl.h>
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

/// The functions of libcurl that we call. The library is opened at run time, so that Residua also
/// runs where it is not installed.
struct Curl {
  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_perform) easy_perform;
  decltype(&curl_easy_getinfo) easy_getinfo;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
};

Curl load_curl() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW);
  if (library == nullptr) library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
  if (library == nullptr) {
    fail("downloading needs libcurl.so.4, which is not installed.",
         Remedy("Run residua fetch on a machine that has it."));
  }
  Curl curl{};
  find_symbol(library, "curl_easy_init", curl.easy_init);
  find_symbol(library, "curl_easy_setopt", curl.easy_setopt);
  find_symbol(library, "curl_easy_perform", curl.easy_perform);
  find_symbol(library, "curl_easy_getinfo", curl.easy_getinfo);
  find_symbol(library, "curl_easy_cleanup", curl.easy_cleanup);
  find_symbol(library, "curl_easy_strerror", curl.easy_strerror);
  find_symbol(library, "curl_slist_append", curl.slist_append);
  find_symbol(library, "curl_slist_free_all", curl.slist_free_all);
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
    reply.redirected = reply.redirected || reply.status / 100 == 3;
    reply.status = parse_integer(line.substr(line.find(' ') + 1, 3)).value_or(0);
    reply.headers.clear();
  } else if (colon != std::string_view::npos) {
    const std::string name = lowercase(line.substr(0, colon));
    (name.starts_with("x-linked-") ? reply.linked_headers : reply.headers)[name] =
        trim(line.substr(colon + 1));
  }
  return length;
}

// An exception must not unwind through libcurl's C frames, so it is kept for get() to rethrow.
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

std::string Reply::header(const std::string& name) const {
  for (const auto* known : {&headers, &linked_headers}) {
    if (known->contains(name)) return known->at(name);
  }
  return "";
}

Reply get(const std::string& url, const std::vector<std::string>& headers, long stall_seconds,
          const std::function<void(const Reply&, std::string_view)>& receive) {
  static const Curl curl = load_curl();
  curl_slist* lines = nullptr;
  for (const std::string& header : headers) lines = curl.slist_append(lines, header.c_str());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> owned_lines(lines, curl.slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl.easy_init(), curl.easy_cleanup);
  const auto set = [&](CURLoption option, auto value) {
    curl.easy_setopt(handle.get(), option, value);
  };

  Transfer transfer{receive};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, lines);
  set(CURLOPT_USERAGENT, ("residua/" + program_version()).c_str());
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_NOSIGNAL, 1L);
  // An offline node's firewall usually drops packets silently, so only a timeout ends the wait.
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, stall_seconds);
  set(CURLOPT_HEADERFUNCTION, take_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, take_body);
  set(CURLOPT_WRITEDATA, &transfer);
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto file = variable(name)) set(CURLOPT_CAINFO, file->c_str());
  }
  const CURLcode status = curl.easy_perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (status != CURLE_OK) transfer.reply.failure = curl.easy_strerror(status);
  transfer.reply.timed_out = status == CURLE_OPERATION_TIMEDOUT;
  long request_bytes = 0;
  curl.easy_getinfo(handle.get(), CURLINFO_REQUEST_SIZE, &request_bytes);
  transfer.reply.connected = request_bytes > 0 || transfer.reply.status != 0;
  long tunnel_status = 0;
  curl.easy_getinfo(handle.get(), CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
  if (status != CURLE_OK && tunnel_status >= 400)
    transfer.reply.failure = fmt::format("the proxy answers {}", tunnel_status);
  return transfer.reply;
}

}  // namespace residua::http
