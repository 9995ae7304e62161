// The exact meaning of every operation, against which all back ends are checked. Each element of an
// output is defined as a function of the inputs alone, in double. The reference back end evaluates
// every element, and the audit can check a kernel of real size at just a few.
#pragma once

#include <functional>
#include <vector>

#include "graph/elements.h"
#include "graph/graph.h"

namespace residua::reference {

/// The coordinates of an element in a tensor.
struct Position {
  Index n, h, w, c;

  [[nodiscard]] static Position of(Shape shape, Index index) {
    const Index row = index / shape.c;
    return {row / (shape.h * shape.w), row / shape.w % shape.h, row % shape.w, index % shape.c};
  }
};

using Element = std::function<double(Index index)>;

/// The source of a tensor's values: host memory, or else a function. The function serves a tensor
/// that a fused launch never stores, or one that is downloaded piece by piece.
struct Source {
  const void* data = nullptr;
  const Element* computed = nullptr;
  /// In `data`, this many other elements follow each pixel.
  Index gap = 0;
};

/// Reads a tensor as doubles. The view of an absent operand converts to false.
struct View {
  Source source;
  Shape shape;
  DType type = DType::f64;

  explicit operator bool() const { return source.data != nullptr || source.computed != nullptr; }
  double operator[](Index index) const {
    if (source.data == nullptr) return compute(index);
    return load_element(type, source.data,
                        source.gap == 0 ? index : index + index / shape.c * source.gap);
  }
  /// Treats the tensor as rows of channels.
  double operator()(Index row, Index c) const { return (*this)[row * shape.c + c]; }
  double operator()(Index n, Index h, Index w, Index c) const {
    return (*this)((n * shape.h + h) * shape.w + w, c);
  }
  [[nodiscard]] bool contains(Index h, Index w) const {
    return h >= 0 && h < shape.h && w >= 0 && w < shape.w;
  }

 private:
  /// A std::function takes its argument's address. If this were inlined, AddressSanitizer would
  /// allocate a stack frame for every element that is read, even from memory.
  [[nodiscard, gnu::noinline]] double compute(Index index) const {
    return round_to(type, (*source.computed)(index));
  }
};

/// Defines one output of an operation, element by element.
struct Definition {
  TensorId output;
  Element element;
  /// This is given where an element may be the small remainder of terms that cancel. It returns the
  /// size of those terms, on which the rounding error then depends.
  Element term_magnitude = {};
};

/// Finds a tensor that the operation reads.
using Locator = std::function<Source(TensorId)>;

/// Returns a definition for each tensor that the operation writes.
[[nodiscard]] std::vector<Definition> define(const Graph& graph, const Op& operation,
                                             const Locator& locate);

}  // namespace residua::reference
