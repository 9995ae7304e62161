#include "report/live/view.h"

#include "base/error.h"
#include "base/ticker.h"
#include "config/defaults.h"
#include "report/live/board.h"
#include "report/live/job_figures.h"
#include "report/live/server.h"
#include "telemetry/node_json.h"
#include "telemetry/node_sensors.h"

namespace residua {

LiveView::LiveView(const Request& request, RankSession& ranks, Console& console)
    : world_(ranks.world()), mailbox_(ranks.mailbox()) {
  const RunSettings settings = settings_of(request);
  interval_ = settings.monitor.interval;
  with_accuracy_ = settings.loss.train_accuracy;
  const bool wanted = request.has("serve") || request.is_for(Command::monitor);
  if (request.has("interval") && !wanted)
    fail_usage("--interval is for the live page.", Remedy("Add --serve PORT."));
  world_.on_leader([&] {
    if (wanted) board_ = std::make_unique<Board>(world_.hosts(), interval_);
    if (!request.has("serve")) return;
    server_ = std::make_unique<LiveServer>(parse_endpoint(settings.monitor.serve),
                                           [board = board_.get()] { return board->status(); });
    console.print(directions());
  });
  if (wanted) start_reporting();
}

LiveView::~LiveView() { mailbox_.listen({}); }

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
    mailbox_.post(world_.rank(), text_of(*bulletin, -1));
  });
  if (!board_) return;
  mailbox_.listen([this](int rank, const std::string& text) { board_->take(rank, text); });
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

void LiveView::begin_benchmark(const RunSummary& run, Index steps) {
  if (figures_) figures_->begin("bench", run, steps, 0);
}

void LiveView::count_benchmark_step(const event::StepFinished& step) {
  if (figures_) figures_->count(step, /*with_accuracy=*/false);
}

}  // namespace residua
