#pragma once

#include <list>

#include "base/parallel.h"
#include "train/setup.h"

namespace residua {

/// What a Predictor gives for an image: the objective's probabilities or targets, the last layer's
/// outputs, or its inputs.
enum class RowKind { values, logits, embeddings };

/// A row for each image of a set. That of a skipped image is all NaN.
struct ImageRows {
  std::vector<std::string> names;
  Index width = 0;
  std::vector<float> values;
};

/// Weights that are read once, and then serve many calls, of one image or of a million. An engine
/// always computes its whole batch, so there is one for each size of call, and the latest are kept.
/// Any thread may call it, but only one at a time. Under a launcher it takes its rank's GPU.
class Predictor {
 public:
  /// `request` is for predict, and names no images.
  Predictor(const Request& request, EventSink sink, Architecture architecture);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  /// This setup has no images, and keeps the weights' file as it was when it was read.
  [[nodiscard]] const RunSetup& loaded() const { return loaded_; }
  /// Returns the inputs with which another command runs on the same weights.
  [[nodiscard]] SetupInputs inputs() const;

  /// The images are those of `request` or `images`.
  [[nodiscard]] ImageRows rows_of(RowKind kind, const Request& request, SetupInputs images,
                                  const EventSink& sink);

 private:
  struct Compiled;

  [[nodiscard]] Compiled& compiled_for(Index batch_size, bool without_head);

  /// The setups and their devices outlive a call, so they report through this to the current one.
  EventSink sink_;
  Architecture architecture_;
  RunSetup loaded_;
  /// OpenMP keeps a thread count for each calling thread, and the kernels are made for this one.
  PoolSize pool_;
  /// The one that was used last comes first.
  std::list<Compiled> compiled_;
};

}  // namespace residua
