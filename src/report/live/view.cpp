// Every rank runs a ticker thread that reads the sensors, adds the figures of its latest steps and
// posts that bulletin to rank 0's board, from which the server answers. The training loop only adds
// to JobFigures, whose lock it shares with the ticker alone, so that neither a driver that hangs
// nor a slow client can hold up a step.
#include "report/live/view.h"

#include <mutex>
#include "report/documents.h"

#include "base/error.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "base/ticker.h"
#include "config/defaults.h"
#include "report/live/board.h"
#include "report/live/server.h"
#include "telemetry/node_sensors.h"

namespace residua {

/// Averages a rank's steps between one bulletin and the next.
class LiveView::JobFigures {
 public:
  void begin(const char* command, const RunSummary& run, Index steps, Index steps_done) {
    const std::scoped_lock lock(mutex_);
    job_ = {
        {"command", command}, {"model", run.model}, {"precision", name_of(run.precision)},
        {"ranks", run.ranks}, {"steps", steps},     {"global_batch_size", run.global_batch_size},
        {"step", steps_done}};
    for (const char* key : {"epoch", "loss", "train_top1", "val_top1", "val_score", "val_metric",
                            "val_is_percentage", "images_per_second"})
      job_[key] = nullptr;
    times_ = nullptr;
    recent_ = {};
  }

  void count(const event::StepFinished& step, bool with_accuracy) {
    const std::scoped_lock lock(mutex_);
    ++recent_.steps;
    recent_.loss += step.loss;
    if (with_accuracy) recent_.top1 = recent_.top1.value_or(0) + step.accuracy.top1;
    recent_.times.add(step.own_times);
    recent_.last = step;
    since_step_.lap();
  }

  void note_scores(const Scores& scores) {
    const std::scoped_lock lock(mutex_);
    const MetricInfo& headline = info_of(scores.headline);
    job_.update(Json{{"val_top1", validation_fields(scores)["val_top1"]},
                     {"val_score", scores.metrics.at(scores.headline)},
                     {"val_metric", headline.title},
                     {"val_is_percentage", headline.is_percentage}});
  }

  /// Adds "times" to a bulletin, and for the leader "job", once the work has begun.
  void report(Json& bulletin, bool leader) {
    const std::scoped_lock lock(mutex_);
    if (job_.is_null()) return;
    if (const double steps = recent_.steps; steps > 0) {
      step_seconds_ = recent_.times.total() / steps;
      job_.update(
          Json{{"step", recent_.last.step},
               {"epoch", recent_.last.epoch > 0 ? Json(recent_.last.epoch) : Json()},
               {"loss", recent_.loss / steps},
               {"train_top1", recent_.top1 ? Json(*recent_.top1 / steps) : Json()},
               {"images_per_second", job_["global_batch_size"].get<double>() / step_seconds_}});
      times_ = {{"compute_seconds", recent_.times.compute / steps},
                {"input_wait_seconds", recent_.times.input / steps},
                {"communication_seconds", recent_.times.communication / steps}};
      recent_ = {};
    } else if (!times_.is_null() && since_step_.seconds() > 3 * step_seconds_) {
      // No step has finished for a while: the job is validating, saving or stuck.
      job_["images_per_second"] = 0;
    }
    bulletin["times"] = times_;
    if (leader) bulletin["job"] = job_;
  }

 private:
  std::mutex mutex_;
  Json job_;
  Json times_;
  Stopwatch since_step_;
  double step_seconds_ = 0;
  /// These are sums over the steps since the last bulletin.
  struct {
    double steps = 0;
    double loss = 0;
    std::optional<double> top1;
    RankTimes times;
    event::StepFinished last;
  } recent_;
};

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
  figures_ = std::make_unique<JobFigures>();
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
    // A host's first rank reads it for all, unless a batch system shows each only its own GPUs.
    reads_node = first || (!node.gpus.empty() && node.gpus.size() < neighbours);
    if (reads_node) (*bulletin)["node"] = node_json(node);
  };
  ticker_ = std::make_unique<Ticker>(interval_, std::move(measure), [this, bulletin] {
    figures_->report(*bulletin, world_.leads());
    mailbox_.post(world_.rank(), text_of(*bulletin, -1));
  });
  if (!board_) return;
  mailbox_.listen([this](int rank, const std::string& text) { board_->receive(rank, text); });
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
