#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "residua/error.h"
#include "residua/layers.h"
#include "residua/prediction.h"

#pragma GCC visibility push(default)
namespace residua {

/// Options by the names of the command line's flags, as in {{"epochs", "3"}, {"lr", "0.05"}}.
using Settings = std::map<std::string, std::string>;

/// Labelled images, in any format that the command line reads. Copies are cheap.
class Dataset {
 public:
  /// Opens the training split at `path`, or the whole data set if it has no splits.
  [[nodiscard]] static Dataset training(const std::filesystem::path& path);
  /// Opens the validation split at `path`, or the whole data set if it has none.
  [[nodiscard]] static Dataset validation(const std::filesystem::path& path);
  /// These open the two splits of the bundled Fashion-MNIST sample.
  [[nodiscard]] static Dataset sample_training();
  [[nodiscard]] static Dataset sample_validation();

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] const std::vector<std::string>& classes() const;
  /// Returns an image's class as a position in classes().
  [[nodiscard]] int label(std::size_t image) const;

  struct Contents;
  [[nodiscard]] const Contents& contents() const { return *contents_; }

 private:
  explicit Dataset(Contents contents);

  std::shared_ptr<const Contents> contents_;
};

struct TrainResult {
  /// This file holds the last weights. It lies in the folder that the "out" setting names.
  std::filesystem::path weights;
  long long steps = 0;
  double train_loss = 0;
  std::optional<double> val_top1;
};

/// Trains as `residua train` does, and shows its progress on standard error. With an empty
/// `architecture`, the "model" setting chooses a built-in one.
TrainResult train(const Architecture& architecture, const Dataset& training,
                  const std::optional<Dataset>& validation, const Settings& settings = {});

/// Trained weights, compiled once for prediction. Use it from one thread at a time.
class Classifier {
 public:
  /// Weights of a network of your own need the `architecture` that they were trained with.
  explicit Classifier(const std::filesystem::path& weights, const Architecture& architecture = {},
                      const Settings& settings = {});
  Classifier(Classifier&& other) noexcept;
  Classifier& operator=(Classifier&& other) noexcept;
  ~Classifier();

  [[nodiscard]] const std::vector<std::string>& classes() const;
  /// Returns one prediction per image, in order. A damaged image is an error unless the
  /// "max-bad-images" setting allows it.
  [[nodiscard]] std::vector<Prediction> predict(const Dataset& images);
  [[nodiscard]] std::vector<Prediction> predict(
      const std::vector<std::filesystem::path>& files_or_folders);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace residua
#pragma GCC visibility pop
