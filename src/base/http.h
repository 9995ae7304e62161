#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

// HTTP and HTTPS go through the system's libcurl, which is loaded on first use.
namespace residua::http {

struct Reply {
  /// This is the status of the last response after redirects, or 0 if none came.
  long status = 0;
  /// The keys are the headers' names in lower case.
  std::map<std::string, std::string> headers = {};
  /// This says why the transfer broke off, and is empty if it did not.
  std::string failure = {};
  /// The hub's X-Linked- headers, which describe the file and come with its redirect.
  std::map<std::string, std::string> linked_headers = {};
  bool redirected = false;
  /// Some server or proxy accepted the connection.
  bool connected = false;
  bool timed_out = false;

  [[nodiscard]] bool has_content() const { return status == 200 || status == 206; }
  /// Returns empty text for a header that did not come.
  [[nodiscard]] std::string header(const std::string& name) const;
};

/// Calls `receive` with each piece of the body and the reply so far. An exception from `receive`
/// ends the transfer and is rethrown. So many `stall_seconds` without a byte end it too.
[[nodiscard]] Reply get(const std::string& url, const std::vector<std::string>& headers,
                        long stall_seconds,
                        const std::function<void(const Reply&, std::string_view)>& receive);

}  // namespace residua::http
