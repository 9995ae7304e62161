#pragma once

#include "verify/cases.h"

// What the files of cases make their operands with.
namespace residua::operand {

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

}  // namespace residua::operand
