#include "report/live/view.h"

#include <limits>

#include "base/error.h"
#include "base/ticker.h"
#include "report/live/board.h"
#include "report/live/job_figures.h"
#include "report/live/server.h"
#include "telemetry/node_json.h"
#include "telemetry/node_sensors.h"

namespace residua {

LiveView::LiveView(const RunConfig& config, Task task, World& world, Console& console)
    : world_(world),
      interval_(config.interval.value_or(config.watch.value_or(5))),
      with_accuracy_(config.train_accuracy.value_or(false)) {
  const bool wanted = config.serve || task == Task::monitor;
  if (config.interval && !wanted) fail_usage("--interval is for the live page. Add --serve PORT.");
  world.on_leader([&] {
    if (wanted) board_ = std::make_unique<Board>(world.hosts(), interval_);
    if (config.serve) {
      server_ = std::make_unique<LiveServer>(parse_endpoint(*config.serve),
                                             [board = board_.get()] { return board->status(); });
      console.print(directions());
    }
    return std::string();
  });
  if (wanted) start_reporting();
}

LiveView::~LiveView() { world_.bulletins().listen({}); }

std::string LiveView::directions() const {
  return server_ ? directions_to(server_->endpoint()) : "";
}

void LiveView::start_reporting() {
  figures_ = std::make_shared<JobFigures>();
  const auto bulletin = std::make_shared<Json>();
  // Even opening the sensors is left to the ticker, since a failing driver may hang in that too.
  prepare_level_zero();
  auto measure = [bulletin, sensors = std::shared_ptr<NodeSensors>(), reads_node = true,
                  first = world_.neighbours().front() == world_.rank(),
                  neighbours = world_.neighbours().size()]() mutable {
    *bulletin = Json::object();
    if (!reads_node) return;
    if (!sensors) sensors = std::make_shared<NodeSensors>();
    const NodeReading node = sensors->read();
    // A batch system may show each rank only its own GPUs.
    reads_node = first || (!node.gpus.empty() && node.gpus.size() < neighbours);
    if (reads_node) (*bulletin)["node"] = node_json(node);
  };
  ticker_ = std::make_unique<Ticker>(interval_, std::move(measure), [this, bulletin] {
    figures_->report(*bulletin, world_.leads());
    world_.bulletins().post(world_.rank(), text_of(*bulletin, -1));
  });
  if (!board_) return;
  world_.bulletins().listen(
      [this](int rank, const std::string& text) { board_->take(rank, text); });
}

EventSink LiveView::following(EventSink next) {
  if (!figures_) return next;
  return [this, next = std::move(next)](const Event& happened) {
    if (const auto* started = std::get_if<event::TrainingStarted>(&happened)) {
      figures_->begin("train", started->run, started->steps, started->steps_done);
    } else if (const auto* step = std::get_if<event::StepFinished>(&happened)) {
      figures_->count(*step, with_accuracy_);
    } else if (const auto* scored = std::get_if<event::Scored>(&happened)) {
      figures_->note_scores(scored->scores);
    }
    next(happened);
  };
}

BenchObserver LiveView::following(const Job& benchmark) {
  if (!figures_) return {};
  const RunConfig& config = benchmark.config;
  figures_->begin("bench", benchmark.summary(),
                  config.steps.value() + std::max<Index>(config.untimed_steps.value(), 1), 0);
  return [this, has_loss = !config.forward_only.value_or(false)](const StepOutcome& step,
                                                                 const RankTimes& times) {
    if (step.step == 0) return;
    const double loss = has_loss ? step.loss : std::numeric_limits<double>::quiet_NaN();
    figures_->count({.step = step.step + 1, .loss = loss, .own_times = times}, false);
  };
}

}  // namespace residua
