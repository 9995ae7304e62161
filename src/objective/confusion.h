#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// The confusion matrix: how many images of each true class were predicted as each class.
struct Confusion {
  struct Tally {
    Index images = 0;
    Index correct = 0;

    [[nodiscard]] double top1() const {
      return static_cast<double>(correct) / static_cast<double>(images);
    }
  };

  /// With more classes than this, results leave out the whole matrix.
  static constexpr Index most_classes_shown = 2048;

  std::vector<std::string> classes;
  /// The key is the true class and the predicted one. Cells of zero are left out.
  std::map<std::pair<Index, Index>, Index> counts = {};

  [[nodiscard]] std::vector<Index> row(Index label) const;
  [[nodiscard]] std::vector<Tally> per_class() const;
};

}  // namespace residua
