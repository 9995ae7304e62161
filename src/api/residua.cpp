#include "residua/residua.h"

#include "base/error.h"
#include "base/parallel.h"
#include "data/layout/layout.h"
#include "data/open.h"
#include "data/sample.h"
#include "report/console.h"
#include "report/json.h"
#include "report/metrics_files.h"
#include "train/prediction.h"
#include "train/training.h"

namespace residua {
namespace {

Request request_from(const Settings& settings, Command command) {
  Request request(command);
  for (const auto& [name, value] : settings) {
    try {
      const Option& option = option_named(name);
      if (!option.applies_to(command) || option.has(trait::needs_command))
        fail_usage(for_option(name), "does not apply to this call.", Remedy("Leave it out."));
      request.set(name, value);
    } catch (const Error& error) {
      raise_respelled(error, {{problem_of(error).subject.option, "setting " + name}});
    }
  }
  return request;
}

}  // namespace

struct Dataset::Contents {
  ImageSet set;
};

Dataset::Dataset(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

Dataset Dataset::training(const std::filesystem::path& path) {
  return Dataset({open_for_training(path).train.value()});
}

Dataset Dataset::validation(const std::filesystem::path& path) {
  return Dataset({open_for_scoring(path).validation.value()});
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
  RunSetup setup =
      set_up_training(request_from(settings, Command::train), with_metrics_files(console.sink()),
                      {architecture, std::move(data)});
  const TrainingOutcome outcome = run_training(setup);
  require_learning(outcome);
  const event::EpochFinished& last = outcome.progress.last_epoch;
  const std::optional<Scores>& scores = last.validation;
  return {outcome.folder.last_weights(), last.step, last.train_loss,
          scores ? std::optional(hits_in(*scores).top1) : std::nullopt};
}

struct Classifier::State {
  State(const Request& request, const Architecture& architecture)
      : setup(set_up_run(request, console.sink(), {architecture})),
        engine(setup.make_engine({Pass::inference})) {}

  std::vector<Prediction> predict(const ImageSet& images) {
    // OpenMP keeps the thread count for each calling thread, and the kernels were prepared for the
    // count of the thread that built the classifier.
    set_thread_count(threads);
    return predict_images(setup, engine, images, /*keep_logits=*/true);
  }

  Console console{stderr};
  RunSetup setup;
  Engine engine;
  int threads = thread_count();
};

Classifier::Classifier(const std::filesystem::path& weights, const Architecture& architecture,
                       const Settings& settings) {
  Request request = request_from(settings, Command::predict);
  request.set("weights", weights.string());
  if (!request.has("max-bad-images")) request.set("max-bad-images", Index{0});
  // A whole batch is computed however few images are given, and callers often give one.
  if (!request.has("global-batch-size") && !request.has("batch-size")) request.set("batch-size", 1);
  state_ = std::make_unique<State>(request, architecture);
}

Classifier::Classifier(Classifier&& other) noexcept = default;
Classifier& Classifier::operator=(Classifier&& other) noexcept = default;
Classifier::~Classifier() = default;

const std::vector<std::string>& Classifier::classes() const { return state_->setup.card.classes; }

std::vector<Prediction> Classifier::predict(const Dataset& images) {
  return state_->predict(images.contents().set);
}

std::vector<Prediction> Classifier::predict(
    const std::vector<std::filesystem::path>& files_or_folders) {
  if (files_or_folders.empty()) return {};
  return state_->predict(read_unlabelled(files_or_folders));
}

}  // namespace residua
