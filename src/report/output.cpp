#include "report/output.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/signals.h"
#include "comm/timeline.h"

namespace residua {
namespace {

void check_writable_later(const std::string& out, const std::string& file, const char* option) {
  if (file.empty() || file == "-") return;
  // The run's own folder does not exist yet, and is checked when it is made.
  const auto folder = std::filesystem::absolute(file).parent_path();
  const bool in_run_folder =
      !out.empty() &&
      (std::filesystem::absolute(out) / "").lexically_normal() == (folder / "").lexically_normal();
  if (!in_run_folder) check_writable(file, option);
}

void write_result(const std::string& file, const std::string& text) {
  if (file == "-") {
    Console(stdout).print(text);
  } else if (!file.empty()) {
    write_file_atomically(file, {text});
  }
}

void check_standard_output() {
  if (std::ferror(stdout) != 0)
    fail("cannot write to standard output.", Remedy("Check the free space."));
}

}  // namespace

Output::Output(OutputSettings files, World& world, std::FILE* stream)
    : world_(world),
      files_(std::move(files)),
      console_(files_.json == "-" || files_.csv == "-" ? stderr : stream, world.rank()) {
  if (!files_.json.empty() && files_.json == files_.csv)
    fail_usage("--json and --csv both name {}.", files_.json, Remedy("Give each its own."));
  world.on_leader([&] {
    check_writable_later(files_.out, files_.json, "json");
    check_writable_later(files_.out, files_.csv, "csv");
    check_writable_later(files_.out, files_.trace, "trace");
  });
}

void Output::save_so_far(const std::string& json) const {
  std::error_code ignored;
  // Standard output or a pipe would get every part, one after another.
  if (world_.leads() && files_.json != "-" && !std::filesystem::is_other(files_.json, ignored))
    write_result(files_.json, json);
}

void Output::finish(const std::string& summary, const std::string& json, const std::string& csv) {
  const std::string trace = files_.trace.empty() ? "" : gather_timelines(world_);
  if (!world_.leads()) return;
  console_.print(summary);
  write_result(files_.json, json);
  write_result(files_.csv, csv);
  if (!files_.trace.empty()) write_file_atomically(files_.trace, {trace});
  check_standard_output();
}

void refuse_overwriting(const std::string& file, const char* option,
                        const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(file, input, ignored))
      fail_usage(for_option(option, file), "is also read, and would be lost.",
                 Remedy("Choose another name."));
  }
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
  while (stop_requests() == 0 && !(over && over())) {
    const double left = seconds - clock.seconds();
    if (left <= 0) return true;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.05)));
  }
  return false;
}

}  // namespace residua
