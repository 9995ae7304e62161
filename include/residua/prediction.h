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
  /// This is the image's file, or "FILE#N" for the N-th image within a file.
  std::string path;
  /// These give the most likely class, by name and by position, and its probability.
  std::string label;
  int index = 0;
  double probability = 0;
  /// There is one logit per class.
  std::vector<float> logits;
  /// These are the most likely classes, likeliest first. The "top-k" setting says how many.
  std::vector<Guess> top = {};
};

}  // namespace residua
