#include "graph/layers/onnx_node.h"

#include <memory>

namespace residua {
namespace {

/// A number of activation_formulas.h that records how it was computed. Only what the formula's
/// value depends on is written, so the slope adds nothing to the model.
class Traced {
 public:
  Traced(double constant) : term_(std::make_shared<Term>()) {
    term_->constant = static_cast<float>(constant);
  }
  explicit Traced(const std::string& name) : term_(std::make_shared<Term>()) { term_->name = name; }

  [[nodiscard]] std::string write(OnnxNode& node) const {
    if (term_->name.empty() && term_->type == nullptr) term_->name = node.constant(term_->constant);
    if (!term_->name.empty()) return term_->name;
    std::vector<std::string> inputs;
    for (const Traced& input : term_->inputs) inputs.push_back(input.write(node));
    return term_->name = node.add(term_->type, inputs);
  }

  friend Traced operator+(const Traced& a, const Traced& b) { return {"Add", {a, b}}; }
  friend Traced operator-(const Traced& a, const Traced& b) { return {"Sub", {a, b}}; }
  friend Traced operator*(const Traced& a, const Traced& b) { return {"Mul", {a, b}}; }
  friend Traced operator/(const Traced& a, const Traced& b) { return {"Div", {a, b}}; }
  friend Traced exponential(const Traced& x) { return {"Exp", {x}}; }
  friend Traced logistic(const Traced& x) { return {"Sigmoid", {x}}; }
  friend Traced error_function(const Traced& x) { return {"Erf", {x}}; }
  friend Traced rectified(const Traced& x) { return {"Relu", {x}}; }
  friend Traced clamped(const Traced& x, float low, float high) { return {"Clip", {x, low, high}}; }
  friend Traced within(const Traced& x, float low, float high) {
    return {"Sign", {rectified(Traced("Min", {x - low, high - x}))}};
  }

 private:
  /// A term is a constant, a value that has a name already, or an operator of some `type`.
  struct Term {
    float constant = 0;
    std::string name;
    const char* type = nullptr;
    std::vector<Traced> inputs;
  };

  Traced(const char* type, std::vector<Traced> inputs) : term_(std::make_shared<Term>()) {
    term_->type = type;
    term_->inputs = std::move(inputs);
  }

  std::shared_ptr<Term> term_;
};

}  // namespace

std::string OnnxNode::function(Nonlinearity function, const std::string& x) {
  return value_at(function, Traced(x)).write(*this);
}

OnnxNode::Attributes OnnxNode::attributes_of(const Window& window) {
  const auto& [down, across] = window;
  return {{"kernel_shape", Integers{down.kernel, across.kernel}},
          {"strides", Integers{down.stride, across.stride}},
          {"pads", Integers{down.pad_before, across.pad_before, down.pad_after, across.pad_after}}};
}

}  // namespace residua
