#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

// HTTP and HTTPS through the system's libcurl, which is loaded on first use.
namespace residua::http {

struct Reply {
  /// Of the last answer after redirections, or 0 if none came.
  long status = 0;
  /// By their names in lower case.
  std::map<std::string, std::string> headers = {};
  /// Why the transfer broke off, if it did.
  std::string failure = {};
};

/// Gives `receive` the body piece by piece, with the reply so far. What that throws is passed on.
[[nodiscard]] Reply get(const std::string& url, const std::vector<std::string>& headers,
                        const std::function<void(const Reply&, std::string_view)>& receive);

}  // namespace residua::http
