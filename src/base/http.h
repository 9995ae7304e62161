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
};

/// Calls `receive` with each piece of the body and the reply so far. An exception from `receive`
/// ends the transfer and is rethrown.
[[nodiscard]] Reply get(const std::string& url, const std::vector<std::string>& headers,
                        const std::function<void(const Reply&, std::string_view)>& receive);

}  // namespace residua::http
