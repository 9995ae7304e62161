#pragma once

#include <string>
#include <vector>

namespace residua {

struct Guess {
  std::string label;
  int index = 0;
  double probability = 0;
};

struct Prediction {
  /// The image's file, or "FILE#N" for the N-th image within one.
  std::string path;
  /// The most likely class, by name and by position.
  std::string label;
  int index = 0;
  double probability = 0;
  /// One per class.
  std::vector<float> logits;
  /// As many of the most likely classes as the "top-k" setting says, the likeliest first.
  std::vector<Guess> top = {};
};

}  // namespace residua
