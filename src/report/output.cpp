#include "report/output.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/signals.h"
#include "base/streams.h"
#include "comm/timeline.h"
#include "config/defaults.h"
#include "train/overwriting.h"

namespace residua {
namespace {

bool is_standard_output(const std::string& file) {
  return file == "-" || (!file.empty() && descriptor_named(file) == STDOUT_FILENO);
}

void check_writable_later(const std::string& out, const std::string& file, const char* option) {
  if (file.empty()) return;
  // The run's own folder does not exist yet, and is checked when it is made.
  const auto folder = std::filesystem::absolute(file).parent_path();
  const bool in_run_folder =
      !out.empty() && file != "-" &&
      (std::filesystem::absolute(out) / "").lexically_normal() == (folder / "").lexically_normal();
  if (!in_run_folder) check_writable(file == "-" ? standard_output_path : file, option);
}

}  // namespace

void write_result(const std::string& file, const std::string& text) {
  if (is_standard_output(file)) {
    write_to_stream(stdout, text);
  } else if (!file.empty()) {
    write_file_atomically(file, {text});
  }
}

std::FILE* console_stream(const OutputSettings& files) {
  return std::ranges::any_of(std::array{files.json, files.csv, files.trace, files.predictions},
                             is_standard_output)
             ? stderr
             : stdout;
}

Output::Output(const Request& request, World& world, std::FILE* stream)
    : world_(world),
      files_(settings_of(request).output),
      console_(stream != nullptr ? stream : console_stream(files_), world.rank()) {
  world.on_leader([&] {
    refuse_overwriting(request);
    check_writable_later(files_.out, files_.json, "json");
    check_writable_later(files_.out, files_.csv, "csv");
    check_writable_later(files_.out, files_.predictions, "predictions");
    check_writable_later(files_.out, files_.embeddings, "embeddings");
    check_writable_later(files_.out, files_.trace, "trace");
    check_writable_later(files_.out, files_.mllog, "mllog");
  });
}

void Output::save_so_far(const std::string& json) const {
  std::error_code ignored;
  // Standard output or a pipe would get every part, one after another.
  if (world_.leads() && files_.json != "-" && !descriptor_named(files_.json) &&
      !std::filesystem::is_other(files_.json, ignored))
    write_result(files_.json, json);
}

void Output::finish(const std::string& summary, const std::string& json, const std::string& csv) {
  const std::string trace = files_.trace.empty() ? "" : gather_timelines(world_);
  summary_ = summary;
  json_ = json;
  if (!world_.leads()) return;
  console_.print(summary);
  write_result(files_.json, json);
  write_result(files_.csv, csv);
  write_result(files_.trace, trace);
  check_standard_output();
}

int exit_code_for(Verdict verdict) {
  if (verdict == Verdict::pass) return 0;
  return verdict == Verdict::fail ? 4 : 5;
}

bool shows_frames_in_place() { return isatty(STDOUT_FILENO) != 0; }

void show_frame(const std::string& lines) {
  std::string frame = lines;
  if (shows_frames_in_place()) {
    // Writing over each line flickers less than clearing the screen.
    frame = "\x1b[H";
    for (const char letter : lines) frame += letter == '\n' ? "\x1b[K\n" : std::string(1, letter);
    frame += "\x1b[J";
  }
  Console(stdout).print(frame);
  check_standard_output();
}

bool sleep_until(const Stopwatch& clock, double seconds, const std::function<bool()>& over) {
  while (!stop_requested() && !(over && over())) {
    const double left = seconds - clock.seconds();
    if (left <= 0) return true;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.05)));
  }
  return false;
}

}  // namespace residua
