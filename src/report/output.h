#pragma once

#include <functional>

#include "backend/audit/check.h"
#include "base/stopwatch.h"
#include "comm/world.h"
#include "config/request.h"
#include "report/console.h"

namespace residua {

/// Sends a command's summary to the console, and its JSON, CSV and trace to their files. A file
/// that is named `-` is standard output.
class Output {
 public:
  /// Fails before any work is done if an output would overwrite what it must not, or could not be
  /// written afterwards. The console's `stream` defaults to console_stream().
  explicit Output(const Request& request, World& world = World::alone(),
                  std::FILE* stream = nullptr);

  [[nodiscard]] Console& console() { return console_; }
  /// Keeps a part of the result in the JSON file, in case the rest never comes.
  void save_so_far(const std::string& json) const;
  /// Only rank 0 writes, but under --trace every rank must call this.
  void finish(const std::string& summary, const std::string& json, const std::string& csv = {});
  /// These two return what finish() was given.
  [[nodiscard]] const std::string& summary() const { return summary_; }
  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  World& world_;
  OutputSettings files_;
  Console console_;
  std::string summary_;
  std::string json_;
};

/// Returns standard error if one of the files has taken standard output.
[[nodiscard]] std::FILE* console_stream(const OutputSettings& files);

/// `file` is the value of an option such as --json: a path, `-`, or empty for none.
void write_result(const std::string& file, const std::string& text);

[[nodiscard]] int exit_code_for(Verdict verdict);

// The rest is for output that is refreshed until the user stops it, as by monitor --watch.
[[nodiscard]] bool shows_frames_in_place();

/// Draws over the previous frame on a terminal, and prints after that frame in a log.
void show_frame(const std::string& lines);

/// Sleeps until `clock` shows `seconds`. Returns false if a signal or `over` ended the wait early.
bool sleep_until(const Stopwatch& clock, double seconds, const std::function<bool()>& over = {});

}  // namespace residua
