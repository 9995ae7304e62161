#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/network.h"

namespace residua {

/// What a layer works with while it writes itself in ONNX's opset 13, for inference. Values go by
/// their names. Each has the dimensions (batch, channels, height, width), even after a linear
/// layer.
class OnnxNode {
 public:
  using Integers = std::vector<Index>;
  using Attributes = std::map<std::string, std::variant<Index, float, Integers>>;

  OnnxNode() = default;
  OnnxNode(const OnnxNode&) = delete;
  OnnxNode& operator=(const OnnxNode&) = delete;
  virtual ~OnnxNode() = default;

  [[nodiscard]] virtual const Network& network() const = 0;
  [[nodiscard]] virtual const Node& node() const = 0;
  [[nodiscard]] virtual std::vector<std::string> inputs() const = 0;

  // Each of these adds something to the model, and returns its name.
  virtual std::string add(const char* type, const std::vector<std::string>& inputs,
                          const Attributes& attributes) = 0;
  std::string add(const char* type, const std::vector<std::string>& inputs) {
    return add(type, inputs, {});
  }
  /// Lays the variable's values out in `dimensions`, or if that is empty as PyTorch does.
  virtual std::string variable(int position, Integers dimensions) = 0;
  virtual std::string constant(float value) = 0;
  virtual std::string constant(const Integers& values) = 0;

  /// Adds an activation function of `x`, as traced from its formula.
  std::string function(Nonlinearity function, const std::string& x);
  [[nodiscard]] static Attributes attributes_of(const Window& window);
};

}  // namespace residua
