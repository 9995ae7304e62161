// The small cases that check each operation of a back end against the reference, in full.
#pragma once

#include <functional>
#include <vector>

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

  /// Runs and audits the operation. The check also fails if a byte outside its outputs changed.
  [[nodiscard]] Check run(Backend& backend, const Op& operation);

 private:
  Graph graph_;
  std::vector<std::byte> contents_;
};

using OpCase = std::function<Op(CaseBuilder&)>;

/// Returns the one list that every back end must pass: each operation, with and without its
/// optional operands, at sizes that fill whole vectors and at sizes that do not.
[[nodiscard]] std::vector<OpCase> operation_cases();

// operation_cases() includes the cases that these add.
/// These are the operations of graph/update_ops.h.
void add_update_cases(std::vector<OpCase>& cases);
/// These are products, sums over pixels, random masks, and joining and slicing channels.
void add_combining_cases(std::vector<OpCase>& cases, Shape shape);

// The cases make their operands with these. An image has the activation type, and a table the
// master type.
namespace operand {

using Cases = std::vector<OpCase>;
using Filler = CaseBuilder::Filler;

inline double normal(Index /*index*/, Random& random) { return random.normal(); }
inline double positive(Index /*index*/, Random& random) { return random.uniform(0.5, 2); }

inline Filler listed(const std::vector<double>& values) {
  return [=](Index index, Random&) { return values[index]; };
}

inline TensorId image(CaseBuilder& make, Shape shape, const Filler& fill = normal) {
  return make.input(shape, make.activations(), fill);
}

inline TensorId image_result(CaseBuilder& make, Shape shape) {
  return make.output(shape, make.activations());
}

inline TensorId table(CaseBuilder& make, Index rows, Index channels, const Filler& fill = normal) {
  return make.input(table_shape(rows, channels), make.master(), fill);
}

inline TensorId table_result(CaseBuilder& make, Index rows, Index channels) {
  return make.output(table_shape(rows, channels), make.master());
}

}  // namespace operand
}  // namespace residua
