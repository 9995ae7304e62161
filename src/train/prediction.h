#pragma once

#include "residua/prediction.h"
#include "train/setup.h"

namespace residua {

/// Returns a prediction for each readable image, in the set's order.
[[nodiscard]] std::vector<Prediction> predict_images(const RunSetup& setup, Engine& engine,
                                                     const ImageSet& set, bool keep_logits);

/// The part of a network that follows a cut, compiled to run on features that the host holds.
class NetworkTail {
 public:
  NetworkTail(const RunSetup& setup, int cut);
  NetworkTail(const NetworkTail&) = delete;
  NetworkTail& operator=(const NetworkTail&) = delete;

  /// Takes a batch's rows of features. The result is valid until the next call.
  [[nodiscard]] std::span<const float> outputs_for(std::span<const float> features);

 private:
  Network network_;
  Engine engine_;
  Batch batch_;
};

struct Embedded {
  std::vector<Prediction> predictions;
  /// Each prediction has a row of `width` features.
  Index width = 0;
  std::vector<float> features = {};
};

/// Returns the cut before the last layer, or fails if that layer is not linear.
[[nodiscard]] int embedding_cut(const Network& network);

/// Predicts the validation split, and keeps the features that the last layer takes.
[[nodiscard]] Embedded embed_images(const RunSetup& setup);

/// Returns the bytes that come before the features in a NumPy file.
[[nodiscard]] std::string npy_header_for(const Embedded& embedded);
/// Tells whether a file that begins so was written from npy_header_for().
[[nodiscard]] bool is_embeddings_file(std::string_view start);

}  // namespace residua
