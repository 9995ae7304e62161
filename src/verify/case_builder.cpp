#include "verify/case_builder.h"

#include <limits>

#include "backend/audit/audit.h"
#include "backend/runtime.h"
#include "graph/elements.h"

namespace residua {
namespace {

constexpr std::string_view operands_buffer = "operands";
constexpr Index guard_bytes = 256;
constexpr std::byte all_nan{0xff};

}  // namespace

TensorId CaseBuilder::output(Shape shape, DType type) {
  const Index offset = round_up(std::max(std::ssize(contents_), guard_bytes), guard_bytes);
  const TensorId id = graph_.persistent(operands_buffer, shape, type, offset);
  contents_.resize(offset + graph_[id].bytes() + guard_bytes, all_nan);
  return id;
}

TensorId CaseBuilder::input(Shape shape, DType type, const Filler& fill) {
  const TensorId id = output(shape, type);
  Random random(0, Purpose::checking, id.index, shape.elements());
  for (Index i = 0; i < shape.elements(); ++i) {
    store_element(type, &contents_[graph_[id].offset], i, fill(i, random));
  }
  return id;
}

Check CaseBuilder::run(Backend& backend, const Op& operation) {
  const Index bytes = std::ssize(contents_);
  graph_.persistent(operands_buffer, vector_shape(bytes), DType::u8);
  graph_.add(operation);
  Runtime runtime(backend, {graph_});
  runtime.upload(operands_buffer, 0, contents_.data(), bytes);
  Check check = audit_program(backend, runtime.program(0), std::nullopt).front();

  std::vector<std::byte> after(bytes);
  runtime.download(operands_buffer, 0, after.data(), bytes);
  for (const TensorId id : operands_of(operation).writes) {
    std::copy_n(&contents_[graph_[id].offset], graph_[id].bytes(), &after[graph_[id].offset]);
  }
  if (after != contents_) {
    check.name += ", which wrote outside its outputs";
    check.error = std::numeric_limits<double>::infinity();
  }
  return check;
}

}  // namespace residua
