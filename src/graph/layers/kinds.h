// The kinds of layer that a Network's nodes hold. Each has one file in this folder, with the public
// function that checks its shapes and records it, its forward and backward operations, and its ONNX
// form. A layer refers to its variables by their positions in Network::variables().
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "graph/nonlinearity.h"
#include "graph/window.h"
#include "residua/layers.h"

namespace residua {

struct ForwardNode;
struct BackwardNode;
class OnnxNode;

/// Declares what every layer does. onnx() returns the name of the layer's output.
#define RESIDUA_LAYER_METHODS                  \
  void forward(const ForwardNode& node) const; \
  void backward(BackwardNode& node) const;     \
  [[nodiscard]] std::string onnx(OnnxNode& node) const

namespace layer {

// ends.cpp, and cuts.cpp for Features

struct Input {
  RESIDUA_LAYER_METHODS;
};

/// Takes the place of Input in the part of a network that follows a cut (graph/cuts.h).
struct Features {
  RESIDUA_LAYER_METHODS;
};

struct AuxiliaryHead {
  double weight = 0;
  /// This is the head's position in Network::head_weights().
  Index number = 0;
  RESIDUA_LAYER_METHODS;
};

// convolution.cpp

struct Conv {
  Window window;
  Index groups = 1;
  int weight = 0;
  /// The next node adds this bias. It is named here for K-FAC, which treats both as one matrix.
  std::optional<int> bias = {};
  RESIDUA_LAYER_METHODS;
};

// activation.cpp

struct Norm {
  int gamma = 0, beta = 0, running_mean = 0, running_variance = 0;
  BatchNormOptions options;
};

/// Computes function(map(first input) + residual_norm(second input)), where every part is optional.
/// The map is `norm`, or else a `scale` and a `bias` for each channel. Each layer function records
/// a node with one part, and join_activations() joins them.
struct Activation {
  std::optional<Norm> norm = {};
  std::optional<Norm> residual_norm = {};
  std::optional<int> scale = {}, bias = {};
  Nonlinearity function = Nonlinearity::none;
  RESIDUA_LAYER_METHODS;
};

// layer_norm.cpp

/// Only normalises. The next node has the scale and the bias.
struct LayerNorm {
  double epsilon = 0;
  RESIDUA_LAYER_METHODS;
};

// combining.cpp

/// The second input may have a single pixel.
struct Multiply {
  RESIDUA_LAYER_METHODS;
};

/// Adds the second input, which has a single pixel, to each pixel of the first.
struct BroadcastAdd {
  RESIDUA_LAYER_METHODS;
};

struct Concatenate {
  RESIDUA_LAYER_METHODS;
};

// pooling.cpp

struct MaxPool {
  Window window;
  RESIDUA_LAYER_METHODS;
};

struct AveragePool {
  Window window;
  RESIDUA_LAYER_METHODS;
};

struct GlobalAveragePool {
  RESIDUA_LAYER_METHODS;
};

struct Subsample {
  Index stride = 1;
  RESIDUA_LAYER_METHODS;
};

// dropout.cpp

struct Dropout {
  double rate = 0;
  /// This number is unique among the network's dropouts.
  int number = 0;
  bool whole_images = false;
  RESIDUA_LAYER_METHODS;
};

}  // namespace layer

#undef RESIDUA_LAYER_METHODS

using Layer =
    std::variant<layer::Input, layer::Features, layer::AuxiliaryHead, layer::Conv,
                 layer::Activation, layer::LayerNorm, layer::Multiply, layer::BroadcastAdd,
                 layer::Concatenate, layer::MaxPool, layer::AveragePool, layer::GlobalAveragePool,
                 layer::Subsample, layer::Dropout>;

}  // namespace residua
