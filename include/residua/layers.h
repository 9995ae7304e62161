#pragma once

#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace residua {

class Network;

/// The output of a layer. It is valid only inside the `Architecture` call that received it.
class Value {
 public:
  Value(Network& network, int node) : network_(&network), node_(node) {}

  [[nodiscard]] int height() const;
  [[nodiscard]] int width() const;
  [[nodiscard]] int channels() const;

  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] int node() const { return node_; }

 private:
  Network* network_;
  int node_;
};

/// Defines a network: maps normalised images to one logit per class. It is called once, to record
/// the layers; the gradients, the fusions and the memory plan are derived from that record.
using Architecture = std::function<Value(Value images, int classes)>;

/// The distribution of a layer's initial weights.
enum class Init {
  he_fan_out,      ///< Normal, variance 2 / fan-out.
  he_fan_in,       ///< Normal, variance 2 / fan-in.
  uniform_fan_in,  ///< Uniform within 1 / sqrt(fan-in) of zero.
};

/// This `padding` is TensorFlow's "same": the output has the input's size divided by the stride,
/// rounded up, and an odd row or column of padding goes below or to the right.
inline constexpr int same_padding = -2;

struct ConvOptions {
  int channels = 0;
  int kernel = 3;
  int stride = 1;
  int padding = -1;  ///< This pads every side; -1 means kernel / 2.
  int groups = 1;
  bool bias = false;
  Init init = Init::he_fan_out;
};

struct KernelSize {
  int height = 1;
  int width = 1;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< The weight of the newest batch in the running statistics.
  double initial_scale = 1;
  bool learn_scale = true;
};

struct PoolOptions {
  int kernel = 2;
  int stride = 2;
  int padding = 0;
};

struct LinearOptions {
  int outputs = 0;
  Init init = Init::uniform_fan_in;
};

// `name` prefixes the layer's tensors in a weights file, as a module's name does in PyTorch.
[[nodiscard]] Value conv(Value x, const std::string& name, const ConvOptions& options);
/// Convolves with a rectangular `kernel`, and ignores `options.kernel`.
[[nodiscard]] Value conv(Value x, const std::string& name, KernelSize kernel,
                         const ConvOptions& options);
/// Flattens `x`, as PyTorch would, and applies a matrix and a bias.
[[nodiscard]] Value linear(Value x, const std::string& name, const LinearOptions& options);
/// Applies a matrix and a bias to each pixel, as PyTorch's Linear does to channels-last input.
[[nodiscard]] Value pointwise_linear(Value x, const std::string& name,
                                     const LinearOptions& options);
[[nodiscard]] Value batch_norm(Value x, const std::string& name,
                               const BatchNormOptions& options = {});
/// Normalises each pixel over its channels, and applies a learnt scale and bias.
[[nodiscard]] Value layer_norm(Value x, const std::string& name, double epsilon = 1e-6);
/// Multiplies each channel by a learnt factor. Here `name` is the whole name of that one tensor.
[[nodiscard]] Value layer_scale(Value x, const std::string& name, double initial_scale);

// These compute what PyTorch's functions of the same names do.
[[nodiscard]] Value relu(Value x);
[[nodiscard]] Value relu6(Value x);
[[nodiscard]] Value sigmoid(Value x);
[[nodiscard]] Value silu(Value x);
[[nodiscard]] Value gelu(Value x);
[[nodiscard]] Value hardsigmoid(Value x);
[[nodiscard]] Value hardswish(Value x);
[[nodiscard]] Value mish(Value x);

// The two values have the same channels. If one has a single pixel, it is broadcast to the other.
[[nodiscard]] Value add(Value x, Value y);
[[nodiscard]] Value multiply(Value x, Value y);
/// Joins the channels of values that have the same height and width.
[[nodiscard]] Value concatenate(const std::vector<Value>& parts);

/// In training, zeroes each value with probability `rate` and scales the others by 1 / (1 - rate).
[[nodiscard]] Value dropout(Value x, double rate);
/// Works as dropout() does, but keeps or zeroes all values of an image together.
[[nodiscard]] Value stochastic_depth(Value x, double rate);

[[nodiscard]] Value max_pool(Value x, const PoolOptions& options);
/// The padding does not count towards an average.
[[nodiscard]] Value average_pool(Value x, const PoolOptions& options);
[[nodiscard]] Value global_average_pool(Value x);
/// Keeps every `stride`-th pixel and pads with zeros on both sides to `channels`: the shortcut
/// without weights, "option A" of He et al. 2015.
[[nodiscard]] Value subsample(Value x, int stride, int channels);

/// Adds `weight` times the loss of these further `logits` to the training loss. Inference skips the
/// layers that lead only to them, and a frozen head adds no loss. Call it before the network's last
/// layer.
void auxiliary_head(Value logits, double weight);

}  // namespace residua
#pragma GCC visibility pop
