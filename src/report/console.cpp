#include "report/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/streams.h"
#include "base/text.h"
#include "report/rows.h"

namespace residua {
namespace {

bool is_capable_terminal(std::FILE* stream) {
  // Open MPI gives each rank a terminal of its own, even when the job writes to a log.
  return isatty(fileno(stream)) != 0 && variable("TERM") != "dumb" &&
         !variable("OMPI_COMM_WORLD_RANK");
}

std::size_t terminal_width(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Words the headline, and what `best_by` watches if that is something else.
std::string headline_words(const Scores& scores, const std::string& best_by) {
  const auto words = [&](Metric metric) {
    return fmt::format("{} {}", info_of(metric).title,
                       format_metric(metric, scores.metrics.at(metric)));
  };
  // Plain accuracy is what a reader assumes, and scripts look for its line without a name.
  std::string text =
      "validation " + (scores.headline == Scores().headline
                           ? format_metric(scores.headline, scores.metrics.at(scores.headline))
                           : words(scores.headline));
  const std::optional<Metric> watched = metric_named(best_by);
  if (best_by == "loss") text += fmt::format(", loss {:.4f}", scores.loss);
  if (watched && watched != scores.headline && scores.metrics.contains(*watched))
    text += ", " + words(*watched);
  return text;
}

}  // namespace

std::string training_heading(const event::TrainingStarted& started) {
  const std::string validation = started.val_images > 0
                                     ? counted(started.val_images, "validation image")
                                     : "no validation images (add some with --val-data)";
  return run_heading(started.run) +
         row("plan", fmt::format("{}, {}; {}, {}", counted(started.epochs, "epoch"),
                                 counted(started.steps, "step"),
                                 counted(started.train_images, "training image"), validation)) +
         (started.feature_bytes > 0
              ? row("features", fmt::format("of the frozen layers were computed once, and take {}",
                                            format_bytes(started.feature_bytes)))
              : "") +
         (started.head_images > 0 ? row("start", fmt::format("from a head that was fitted to {}",
                                                             counted(started.head_images, "image")))
                                  : "") +
         row("output", started.out.empty() ? "none" : started.out.string()) +
         (started.steps_done > 0 ? row("resuming", fmt::format("after step {}", started.steps_done))
                                 : "") +
         "\n";
}

Console::Console(std::FILE* stream, int rank)
    : stream_(stream), rank_(rank), on_terminal_(is_capable_terminal(stream)) {}

void Console::print(std::string_view text) {
  erase_bar();
  if (rank_ == 0 && !silent_) write_to_stream(stream_, text);
}

EventSink Console::sink() {
  return [this](const Event& happened) {
    const auto* warning = std::get_if<event::Warning>(&happened);
    if (silent_ || (rank_ > 0 && (warning == nullptr || !warning->of_one_rank))) return;
    std::visit([this](const auto& typed) { show(typed); }, happened);
  };
}

void Console::show(const event::Warning& warning) {
  erase_bar();
  write_to_stream(stderr, fmt::format("warning: {}\n", printable(warning.text)));
}

void Console::show(const event::Progress& progress) {
  if (progress.done == progress.total) {
    erase_bar();
    return;
  }
  if (since_shown_.seconds() < (on_terminal_ ? 0.5 : 10)) return;
  const std::string line = fmt::format("{}: {} of {}", progress.work, format_count(progress.done),
                                       format_count(progress.total));
  if (on_terminal_) {
    show_bar(line);
  } else {
    write_to_stream(stderr, line + "\n");
  }
  since_shown_.lap();
}

void Console::show(const event::TrainingStarted& started) {
  run_ = started;
  print(training_heading(started));
  since_start_.lap();
  since_shown_.lap();
}

void Console::show(const event::StepFinished& step) {
  ++recent_.steps;
  recent_.loss += step.loss;
  recent_.seconds += step.seconds;
  if (since_shown_.seconds() < (on_terminal_ ? 0.25 : 30)) return;

  const auto steps = static_cast<double>(recent_.steps);
  const double done = static_cast<double>(step.step) / static_cast<double>(run_.steps);
  const double left = static_cast<double>(run_.steps - step.step) /
                      static_cast<double>(step.step - run_.steps_done);
  const std::string figures = fmt::format(
      "loss {:.3f}  {}  {} left", recent_.loss / steps,
      format_speed(steps * static_cast<double>(run_.run.global_batch_size) / recent_.seconds,
                   run_.run.ranks),
      format_duration(since_start_.seconds() * left));
  if (on_terminal_) {
    const std::string filled(static_cast<std::size_t>(done * 20), '#');
    show_bar(fmt::format("epoch {}/{}  [{:<20}]  {}", step.epoch, run_.epochs, filled, figures));
  } else {
    print(fmt::format("step {}/{}  {}\n", step.step, run_.steps, figures));
  }
  recent_ = {};
  since_shown_.lap();
}

void Console::show(const event::EpochFinished& epoch) {
  std::string line =
      fmt::format("epoch {}/{}  loss {:.3f}  {}", epoch.epoch, run_.epochs, epoch.train_loss,
                  format_speed(epoch.images_per_second, run_.run.ranks));
  if (epoch.accuracy) line += fmt::format("  training {:.2f}%", 100 * epoch.accuracy->top1);
  if (epoch.validation) line += "  " + headline_words(*epoch.validation, run_.best_by);
  if (epoch.skipped_steps > 0)
    line += fmt::format("  {} of {} steps skipped", epoch.skipped_steps, epoch.step);
  print(line + "\n");
  recent_ = {};
  since_shown_.lap();
}

void Console::show(const event::Scored& scored) {
  if (!scored.ends_epoch)
    print(fmt::format("step {}/{}  {}\n", scored.step, run_.steps,
                      headline_words(scored.scores, run_.best_by)));
}

void Console::show_bar(std::string_view line) {
  print(line.substr(0, terminal_width(stream_) - 1));
  bar_shown_ = true;
}

void Console::erase_bar() {
  if (bar_shown_) write_to_stream(stream_, "\r\x1b[K");
  bar_shown_ = false;
}

}  // namespace residua
