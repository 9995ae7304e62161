#pragma once

#include <functional>

#include "backend/audit/check.h"
#include "backend/backend.h"
#include "base/random.h"

namespace residua {

/// Builds the operands of one operation, runs it on a device and checks it. The operands lie in
/// one buffer, with guard bytes around each; guards and outputs start out as NaN.
class CaseBuilder {
 public:
  using Filler = std::function<double(Index index, Random& random)>;

  explicit CaseBuilder(Precision precision) : graph_(precision) {}

  [[nodiscard]] DType activations() const { return activation_type(graph_.precision()); }
  [[nodiscard]] DType master() const { return master_type(graph_.precision()); }

  TensorId output(Shape shape, DType type);
  TensorId input(Shape shape, DType type, const Filler& fill);

  /// Fails also if a byte outside the operation's outputs changed.
  [[nodiscard]] Check run(Backend& backend, const Op& operation);

 private:
  Graph graph_;
  std::vector<std::byte> contents_;
};

}  // namespace residua
