#include "compat/torch_cifar/printer.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/state.h"

namespace residua::compat::torch_cifar {

void Printer::print_layers(const Network& network) const {
  const std::string rule(64, '=');
  log_.out("{}", rule);
  log_.out("{:<32}{:<22}{:>10}", "Layer", "Shape", "Param #");
  log_.out("{}", rule);
  for (const Variable& variable : network.variables()) {
    if (!variable.trained()) continue;
    log_.out("{:<32}{:<22}{:>10}", variable.name, fmt::format("{}", pytorch_dimensions(variable)),
             format_count(variable.shape.elements()));
  }
  log_.out("{}", rule);
  log_.out("Total params: {}", format_count(network.parameter_count()));
}

void Printer::print_time() const {
  const auto microseconds = static_cast<Index>(1e6 * clock_.seconds());
  const Index seconds = microseconds / 1'000'000;
  log_.out("");
  log_.out("Training time: {}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60,
           microseconds % 1'000'000);
}

void Printer::operator()(const event::TrainingStarted& started) {
  epochs_ = started.epochs;
  if (!started.out.empty())
    summaries_ = std::make_unique<EventFile>(started.out, started.epochs_done + 1);
  if (started.steps_done > 0)
    log_.notice(fmt::format("resuming from --log-dir after step {}.", started.steps_done));
  clock_.lap();
}

void Printer::operator()(const event::StepFinished& step) {
  ++steps_;
  seconds_ += step.seconds;
}

void Printer::operator()(const event::EpochFinished& epoch) {
  constexpr const char* bar = "100%|██████████|";
  const double accuracy = epoch.accuracy.value_or(Hits{}).top1;
  const auto whole = static_cast<Index>(seconds_);
  log_.out(
      "Epoch {:3}/{:3}: {} {}/{} [{:02}:{:02}<00:00, {:5.2f}it/s, loss: {:.4f}, acc: {:.2f}%, lr: "
      "{:.4f}]",
      epoch.epoch, epochs_, bar, steps_, steps_, whole / 60, whole % 60,
      static_cast<double>(steps_) / std::max(seconds_, 1e-9), epoch.train_loss, 100 * accuracy,
      epoch.learning_rate);
  steps_ = 0;
  seconds_ = 0;
  std::vector<std::pair<const char*, double>> scalars{{"train/loss", epoch.train_loss},
                                                      {"train/accuracy", accuracy},
                                                      {"train/lr", epoch.learning_rate}};
  if (const auto& scores = epoch.validation) {
    log_.out("{:13}: {} val_loss: {:.4f}, val_acc: {:.2f}%", "", bar, scores->loss,
             100 * scores->top1);
    scalars.insert(scalars.end(), {{"val/loss", scores->loss}, {"val/accuracy", scores->top1}});
  }
  if (!summaries_) return;
  for (const auto& [tag, value] : scalars) summaries_->add_scalar(epoch.epoch, tag, value);
  summaries_->flush();
}

}  // namespace residua::compat::torch_cifar
