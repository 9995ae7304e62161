#pragma once

#include <string>
#include <vector>

namespace residua {

struct Prediction {
  /// The image's file, or "FILE#N" for the N-th image within one.
  std::string path;
  /// The most likely class, by name and by position.
  std::string label;
  int index = 0;
  double probability = 0;
  /// One per class.
  std::vector<float> logits;
};

}  // namespace residua
