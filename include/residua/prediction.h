#pragma once

#include <string>
#include <vector>

#pragma GCC visibility push(default)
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
  /// For multi-label weights they are the labels whose probability is above a half.
  std::vector<Guess> top = {};
  /// For multi-label weights these are all labels' probabilities. For a regression they are the
  /// predictions, in the targets' own units, and the members that name a class are empty.
  std::vector<double> values = {};
};

}  // namespace residua
#pragma GCC visibility pop
