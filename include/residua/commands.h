// The program's commands as functions. They print nothing unless asked, handle no signals, and
// throw residua::Error with the program's words.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "residua/residua.h"

#pragma GCC visibility push(default)
namespace residua::commands {

/// An array in C's order. It is read where it lies, and only during the call that is given it.
struct Array {
  std::span<const std::byte> bytes;
  /// This is NumPy's code for the elements, such as "u1", "u2", "f4", "i8" or "U12".
  std::string type;
  std::vector<std::size_t> shape;
};

struct Arrays {
  /// The shape is (N, H, W) or (N, H, W, C), and the type "u1", "u2" or "f4".
  Array images;
  /// Each image has a number, a name, or a row of targets.
  std::optional<Array> labels = {};
  /// These may name the columns of `labels`, which are then matched by name and not by position.
  std::vector<std::string> columns = {};
};

struct Event {
  enum class Kind {
    warning,     ///< `text` is the warning.
    progress,    ///< `text` names work other than training, such as a download.
    started,     ///< `text` says what is trained, and how the data was read.
    step,        ///< `figures` has epoch, train_loss, lr and images_per_second.
    epoch,       ///< `figures` also has step, and after validation val_loss, val_top1 and so on.
    checkpoint,  ///< `text` is the file that was saved.
  };

  Kind kind = Kind::warning;
  std::string text = {};
  /// For `progress` these count its items, and for the kinds after it the run's steps.
  long long done = 0;
  long long total = 0;
  std::map<std::string, double> figures = {};
};

/// Returns false to stop. A run that has started then takes at most one more step, saves, and
/// returns unfinished; other work, such as a download before it, throws. If the listener throws a
/// std::exception, the work stops in the same way and that is passed on, though under MPI as an
/// Error. It may be called from any thread, but not from two at once.
using Listener = std::function<bool(const Event&)>;

struct Call {
  /// The command's flags without their dashes, "config" among them.
  Settings settings = {};
  /// These take the place of the settings of the same names.
  std::optional<Arrays> data = {};
  std::optional<Arrays> val_data = {};
  /// Files and folders of images to predict, in the place of `data`.
  std::vector<std::filesystem::path> paths = {};
  /// This takes the place of the "model" setting.
  Architecture architecture = {};
  Listener listener = {};
  /// Whether to write to standard error what the program would. A listener takes the warnings.
  bool print = false;
};

struct Result {
  /// The program would exit with this: 0, 4 or 5 for a verdict, or 75 for a run that was stopped.
  int exit_code = 0;
  /// These are what the program would write with --json, and what it would print at the end.
  std::string json;
  std::string summary;
};

// Under an MPI launcher, all ranks must call these two together, and all get rank 0's result.
[[nodiscard]] Result train(const Call& call);
[[nodiscard]] Result bench(const Call& call);

/// Returns this process's rank under an MPI launcher, and otherwise 0.
[[nodiscard]] int rank();
/// Waits for the other ranks and ends MPI, as happens anyway when the process exits. With an
/// `error`, ranks that are still at work are aborted.
void leave_job(const std::string& error = {});

struct Rows {
  /// Each image has its file here, or "FILE#N" if it is the N-th within a file or an array.
  std::vector<std::string> paths;
  /// `values` has `width` numbers for each image. They are NaN for a damaged image that the
  /// "max-bad-images" setting allows.
  std::size_t width = 0;
  std::vector<float> values;
};

/// Trained weights, which are read once. Any number of threads may use them, and take turns to
/// predict. Each rank of an MPI job uses them by itself.
class Model {
 public:
  /// The settings are those of predict that choose no images, such as "device" and "batch-size".
  explicit Model(const std::filesystem::path& weights, const Call& call = {});
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  /// These are the values of --model and --task.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::string task() const;
  /// Returns the names of the classes, labels or targets, in the order of the outputs.
  [[nodiscard]] const std::vector<std::string>& classes() const;

  /// Returns the probabilities, or for a regression the targets in their own units.
  [[nodiscard]] Rows predict(const Call& call) const;
  /// These return the last layer's outputs, and its inputs.
  [[nodiscard]] Rows logits(const Call& call) const;
  [[nodiscard]] Rows embed(const Call& call) const;
  [[nodiscard]] Result evaluate(const Call& call) const;
  void export_onnx(const std::filesystem::path& file) const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

}  // namespace residua::commands
#pragma GCC visibility pop
