#include "residua/residua.h"

#include "base/error.h"
#include "base/parallel.h"
#include "data/formats/folders.h"
#include "data/open.h"
#include "data/sample.h"
#include "report/console.h"
#include "report/json.h"
#include "train/evaluation.h"
#include "train/options.h"

namespace residua {
namespace {

RunConfig config_from(const Settings& settings, Task task) {
  RunConfig config;
  for (const auto& [name, value] : settings) {
    const Option& option = option_named(name, "setting");
    const bool for_the_command_line =
        option.name == "json" || option.name == "csv" || option.name.ends_with("data") ||
        option.name.ends_with("-column") || option.name.ends_with("-folder") ||
        option.name == "val-split" || option.name == "time-limit" || option.name == "trace";
    if (!option.applies_to(task) || for_the_command_line) {
      fail_usage("setting {}: does not apply to this call. Leave it out.", name);
    }
    option.parse(config, value, "setting " + name);
  }
  return config;
}

}  // namespace

struct Dataset::Contents {
  ImageSet set;
};

Dataset::Dataset(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

Dataset Dataset::training(const std::filesystem::path& path) {
  return Dataset({open_for_training(path)});
}

Dataset Dataset::validation(const std::filesystem::path& path) {
  return Dataset({open_for_scoring(path)});
}

Dataset Dataset::sample_training() { return Dataset({bundled_sample().train.value()}); }
Dataset Dataset::sample_validation() { return Dataset({bundled_sample().validation.value()}); }

std::size_t Dataset::size() const { return contents_->set.labels.size(); }
const std::vector<std::string>& Dataset::classes() const { return contents_->set.classes; }
int Dataset::label(std::size_t image) const { return contents_->set.labels.at(image); }

TrainResult train(const Architecture& architecture, const Dataset& training,
                  const std::optional<Dataset>& validation, const Settings& settings) {
  Splits data{training.contents().set, std::nullopt};
  if (validation) data.validation = validation->contents().set;
  Console console(stderr);
  Job job = prepare_job(config_from(settings, Task::train), Task::train,
                        with_metrics_files(console.sink()), {architecture, std::move(data)});
  const TrainingOutcome outcome = run_training(job);
  const event::EpochFinished& last = outcome.progress.last_epoch;
  const std::optional<Scores>& scores = last.validation;
  return {outcome.folder.last_weights(), last.step, last.train_loss,
          scores ? std::optional(scores->top1) : std::nullopt};
}

struct Classifier::State {
  State(const RunConfig& config, const Architecture& architecture)
      : job(prepare_job(config, Task::predict, console.sink(), {architecture})),
        engine(job.make_engine({Pass::inference})) {}

  std::vector<Prediction> predict(const ImageSet& images) {
    // The count is per thread, and the kernels were prepared for this one.
    set_thread_count(threads);
    return predict_images(job, engine, images, /*keep_logits=*/true);
  }

  Console console{stderr};
  Job job;
  Engine engine;
  int threads = thread_count();
};

Classifier::Classifier(const std::filesystem::path& weights, const Architecture& architecture,
                       const Settings& settings) {
  RunConfig config = config_from(settings, Task::predict);
  config.weights = weights.string();
  config.max_bad_images = config.max_bad_images.value_or(0);
  // A whole batch is computed however few images are given, and callers often give one.
  if (!config.global_batch_size) config.batch_size = config.batch_size.value_or(1);
  state_ = std::make_unique<State>(config, architecture);
}

Classifier::Classifier(Classifier&& other) noexcept = default;
Classifier& Classifier::operator=(Classifier&& other) noexcept = default;
Classifier::~Classifier() = default;

const std::vector<std::string>& Classifier::classes() const { return state_->job.card.classes; }

std::vector<Prediction> Classifier::predict(const Dataset& images) {
  return state_->predict(images.contents().set);
}

std::vector<Prediction> Classifier::predict(
    const std::vector<std::filesystem::path>& files_or_folders) {
  if (files_or_folders.empty()) return {};
  return state_->predict(read_unlabelled(files_or_folders));
}

}  // namespace residua
