#include "api/event_relay.h"

#include "base/machine.h"
#include "base/overloaded.h"

namespace residua {
namespace {

using Kind = commands::Event::Kind;

std::map<std::string, double> figures_of(const event::EpochFinished& epoch) {
  std::map<std::string, double> figures{{"epoch", epoch.epoch},
                                        {"step", epoch.step},
                                        {"train_loss", epoch.train_loss},
                                        {"lr", epoch.learning_rate},
                                        {"images_per_second", epoch.images_per_second}};
  if (epoch.accuracy)
    figures.insert({{"train_top1", epoch.accuracy->top1}, {"train_top5", epoch.accuracy->top5}});
  if (!epoch.validation) return figures;
  figures["val_loss"] = epoch.validation->loss;
  for (const auto& [metric, value] : epoch.validation->metrics)
    figures[fmt::format("val_{}", info_of(metric).name)] = value;
  return figures;
}

}  // namespace

EventRelay::EventRelay(const commands::Call& call, Console& console, const World& world)
    : listener_(call.listener), console_(console.sink()), world_(world) {
  if (!call.print) console.silence();
}

EventSink EventRelay::sink() {
  return [this](const Event& happened) { relay(happened); };
}

RunControl EventRelay::control() const {
  return {seconds_since_process_start(), [this] { return stopping_.load(); }};
}

void EventRelay::run(const std::function<void()>& command) {
  try {
    command();
  } catch (const Error&) {
    // A failure to save matters more than why the run was stopped.
    if (!thrown_ || training_) throw;
  }
  if (thrown_) std::rethrow_exception(thrown_);
}

void EventRelay::relay(const Event& happened) {
  const std::scoped_lock lock(mutex_);
  if (!listener_ || !std::holds_alternative<event::Warning>(happened)) console_(happened);
  const std::optional<commands::Event> event = translate(happened);
  if (!listener_ || !event) return;
  try {
    if (!listener_(*event)) stopping_ = true;
  } catch (const std::exception&) {
    if (!thrown_) thrown_ = std::current_exception();
    stopping_ = true;
  }
  if (stopping_ && !training_ && event->kind == Kind::progress && world_.size() == 1)
    fail("the work was stopped by its caller.");
}

std::optional<commands::Event> EventRelay::translate(const Event& happened) {
  using Translated = std::optional<commands::Event>;
  const Index steps = training_ ? training_->steps : 0;
  return std::visit(
      Overloaded{[&](const event::Warning& warning) -> Translated {
                   if (!world_.leads() && !warning.of_one_rank) return std::nullopt;
                   return {{Kind::warning, warning.text}};
                 },
                 [](const event::Progress& progress) -> Translated {
                   return {{Kind::progress, progress.work, progress.done, progress.total}};
                 },
                 [&](const event::BatchScored& scored) -> Translated {
                   return {{Kind::progress, training_ ? "validating" : "running the network",
                            scored.batch, scored.batches}};
                 },
                 [](const event::StepTimed& timed) -> Translated {
                   return {{Kind::progress, "timing steps", timed.step, timed.steps}};
                 },
                 [&](const event::TrainingStarted& started) -> Translated {
                   training_ = started;
                   return {{Kind::started, training_heading(started), started.steps_done,
                            started.steps}};
                 },
                 [&](const event::StepFinished& step) -> Translated {
                   const auto images = static_cast<double>(training_.value().run.global_batch_size);
                   return {{Kind::step,
                            "",
                            step.step,
                            steps,
                            {{"epoch", step.epoch},
                             {"train_loss", step.loss},
                             {"lr", step.learning_rate},
                             {"images_per_second", images / step.seconds}}}};
                 },
                 [&](const event::EpochFinished& epoch) -> Translated {
                   return {{Kind::epoch, "", epoch.step, steps, figures_of(epoch)}};
                 },
                 [&](const event::CheckpointSaved& saved) -> Translated {
                   return {{Kind::checkpoint, saved.file.string(), saved.step, steps}};
                 },
                 [](const auto& /*other*/) -> Translated { return std::nullopt; }},
      happened);
}

}  // namespace residua
