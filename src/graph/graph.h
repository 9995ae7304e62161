#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/ops.h"
#include "graph/precision.h"

namespace residua {

/// One program as data: tensors, and the operations on them in the order in which they run.
class Graph {
 public:
  /// With `constant_filters`, no program beside it writes a convolution's filter either.
  explicit Graph(Precision precision, bool constant_filters = false)
      : precision_(precision), constant_filters_(constant_filters) {}

  /// A tensor in the arena. It is written once and lives until its last reader.
  TensorId transient(Shape shape, DType type);
  /// A tensor at `offset` bytes in a buffer that outlives the step and that all programs share.
  TensorId persistent(std::string_view buffer, Shape shape, DType type, Index offset = 0);

  /// Such a tensor that is a vector of the master type, from the buffer's `first` element.
  TensorId flat(std::string_view buffer, Index length, Index first = 0);

  /// Appends an operation, after checking its shapes and that what it reads has been written.
  void add(const Op& operation);

  /// Appends the operations that give the sum or the mean of `x` over the ranks.
  TensorId all_reduced(TensorId x, bool mean);

  [[nodiscard]] const Tensor& operator[](TensorId id) const { return tensors_.at(id.index); }
  [[nodiscard]] const std::vector<Tensor>& tensors() const { return tensors_; }
  [[nodiscard]] const std::vector<Op>& ops() const { return ops_; }
  [[nodiscard]] Precision precision() const { return precision_; }
  [[nodiscard]] bool has_constant_filters() const { return constant_filters_; }

 private:
  Precision precision_;
  bool constant_filters_;
  std::vector<Tensor> tensors_;
  std::vector<bool> written_;
  std::vector<Op> ops_;
};

/// The operands that are present.
[[nodiscard]] op::Operands operands_of(const Op& operation);
[[nodiscard]] std::string_view name_of(const Op& operation);
/// Whether its result depends on other ranks.
[[nodiscard]] bool is_collective(const Op& operation);

/// Visits an operation that is not collective with a visitor that knows only those.
template <class Visitor>
auto visit_local(const Visitor& visitor, const Op& operation) {
  return std::visit(
      [&]<class T>(const T& typed) -> decltype(visitor(op::Convert{})) {
        if constexpr (op::Collective<T>) {
          throw std::bad_variant_access();
        } else {
          return visitor(typed);
        }
      },
      operation);
}

}  // namespace residua
