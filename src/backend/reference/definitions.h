#pragma once

#include <functional>
#include <vector>

#include "graph/elements.h"
#include "graph/graph.h"

namespace residua::reference {

struct Position {
  Index n, h, w, c;

  [[nodiscard]] static Position of(Shape shape, Index index) {
    const Index row = index / shape.c;
    return {row / (shape.h * shape.w), row / shape.w % shape.h, row % shape.w, index % shape.c};
  }
};

using Element = std::function<double(Index index)>;

/// Where a tensor's values come from: host memory, or else the definition of one that is not
/// stored.
struct Source {
  const void* data = nullptr;
  const Element* computed = nullptr;
};

/// Reads a tensor as doubles. False for an absent operand.
struct View {
  Source source;
  Shape shape;
  DType type = DType::f64;

  explicit operator bool() const { return source.data != nullptr || source.computed != nullptr; }
  double operator[](Index index) const {
    return source.data != nullptr ? load_element(type, source.data, index) : compute(index);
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

/// What one output of an operation must hold: any element, on its own, from the inputs alone.
/// That is what lets a real-sized kernel be checked at a few positions.
struct Definition {
  TensorId output;
  Element element;
  /// Where the element may be all that is left of terms that cancel: the size of those terms.
  Element cancelling = {};
};

/// Finds a tensor that the operation reads.
using Locator = std::function<Source(TensorId)>;

/// A definition for each tensor that the operation writes.
[[nodiscard]] std::vector<Definition> define(const Graph& graph, const Op& operation,
                                             const Locator& locate);

}  // namespace residua::reference
