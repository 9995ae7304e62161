#include "report/pages.h"

#include <fmt/format.h>

#include <map>

#include "base/clock.h"
#include "base/version.h"
#include "report/report_sources.h"

namespace residua {
namespace {

std::string_view web_file(const std::string& name) {
  static const std::map<std::string, std::string_view> files{
#include "web.inc"
  };
  return files.at(name);
}

std::string page_with(const char* script, const Json& data) {
  // Within a script element, only a "<" could end the data early.
  std::string embedded;
  for (const char letter : text_of(data, -1))
    embedded += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  return fmt::format(fmt::runtime(web_file("page.html")), fmt::arg("style", web_file("style.css")),
                     fmt::arg("data", embedded), fmt::arg("drawing", web_file("drawing.js")),
                     fmt::arg("script", web_file(script)));
}

}  // namespace

std::string live_page() { return page_with("live.js", nullptr); }

std::string report_page(const std::vector<std::filesystem::path>& sources) {
  Json data = read_report_sources(sources);
  data["made"] =
      fmt::format("report by version {}, {}", program_version(), local_time("%Y-%m-%d %H:%M %Z"));
  return page_with("report.js", data);
}

}  // namespace residua
