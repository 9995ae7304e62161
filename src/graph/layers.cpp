// The public layer functions. Each checks its arguments and records nodes and variables in the
// Network that its input belongs to. None computes anything.
#include "residua/layers.h"

#include <cmath>

#include "base/error.h"
#include "graph/network.h"

namespace residua {
namespace {

using Kind = Variable::Kind;
using Draw = Variable::Draw;

Shape shape_of(Value value) { return value.network().nodes().at(value.node()).shape; }

Value append(Value x, const Layer& layer, Shape shape) {
  return x.network().add_node({layer, {x.node()}, shape});
}

int add_weight(Value x, const std::string& name, Kind kind, Shape filter, Init init) {
  Variable weight{name + ".weight", kind, filter, Draw::uniform};
  weight.magnitude = 1 / std::sqrt(weight.fan_in());
  if (init != Init::uniform_fan_in) {
    const double fan =
        init == Init::he_fan_in ? weight.fan_in() : static_cast<double>(filter.rows());
    weight.draw = Draw::normal;
    weight.magnitude = std::sqrt(2 / fan);
  }
  return x.network().add_variable(weight);
}

Value add_bias(Value x, const std::string& name, int weight) {
  const double bound = 1 / std::sqrt(x.network().variables()[weight].fan_in());
  const int bias = x.network().add_variable(
      {name + ".bias", Kind::bias, vector_shape(x.channels()), Draw::uniform, bound});
  return append(x, layer::Bias{bias}, shape_of(x));
}

/// Returns the axis for `same_padding`.
Axis same_axis(Index size, Index kernel, Index stride) {
  const Index padding = std::max<Index>((divide_up(size, stride) - 1) * stride + kernel - size, 0);
  return {kernel, stride, padding / 2, padding - padding / 2};
}

Window checked_window(Value x, const std::string& name, int kernel, int stride, int padding) {
  if (kernel < 1 || stride < 1 || (padding < 0 && padding != same_padding) || padding >= kernel) {
    fail_usage(
        "{}: kernel {}, stride {}, padding {}. Kernel and stride must be positive, and "
        "padding less than the kernel.",
        name, kernel, stride, padding);
  }
  if (padding == same_padding)
    return {same_axis(x.height(), kernel, stride), same_axis(x.width(), kernel, stride)};
  const Window window = square_window(kernel, stride, padding);
  if (!window.vertical.fits(x.height()) || !window.horizontal.fits(x.width())) {
    fail_usage("{}: a {}x{} window does not fit its {} input.", name, kernel, kernel,
               describe_image_shape(shape_of(x)), Remedy("Use larger images or more padding."));
  }
  return window;
}

}  // namespace

int Value::height() const { return static_cast<int>(shape_of(*this).h); }
int Value::width() const { return static_cast<int>(shape_of(*this).w); }
int Value::channels() const { return static_cast<int>(shape_of(*this).c); }

Value conv(Value x, const std::string& name, const ConvOptions& options) {
  const int padding = options.padding == -1 ? options.kernel / 2 : options.padding;
  const Window window = checked_window(x, name, options.kernel, options.stride, padding);
  if (options.channels < 1 || options.groups < 1 || x.channels() % options.groups != 0 ||
      options.channels % options.groups != 0) {
    fail_usage("{}: {} to {} channels in {} groups. Both must be positive multiples of the groups.",
               name, x.channels(), options.channels, options.groups);
  }
  const Shape filter = window.filter_shape(options.channels, x.channels() / options.groups);
  const int weight = add_weight(x, name, Kind::filter, filter, options.init);
  const Value y = append(x, layer::Conv{window, options.groups, weight},
                         window.output_shape(shape_of(x), options.channels));
  return options.bias ? add_bias(y, name, weight) : y;
}

Value linear(Value x, const std::string& name, const LinearOptions& options) {
  if (options.outputs < 1)
    fail_usage("{}: {} outputs.", name, options.outputs, Remedy("Ask for at least 1."));
  const Window window{{.kernel = x.height()}, {.kernel = x.width()}};
  const Shape filter = window.filter_shape(options.outputs, x.channels());
  const int weight = add_weight(x, name, Kind::matrix, filter, options.init);
  const Value y = append(x, layer::Conv{window, 1, weight}, vector_shape(options.outputs));
  return add_bias(y, name, weight);
}

Value batch_norm(Value x, const std::string& name, const BatchNormOptions& options) {
  const bool in_range = options.epsilon > 0 && options.momentum >= 0 && options.momentum <= 1;
  if (!in_range) {
    fail_usage("{}: epsilon {}, momentum {}. Epsilon must be positive and momentum from 0 to 1.",
               name, options.epsilon, options.momentum);
  }
  const auto variable = [&](const char* suffix, Kind kind, double value) {
    return x.network().add_variable(
        {name + suffix, kind, vector_shape(x.channels()), Draw::constant, value});
  };
  const layer::Norm norm{
      .gamma = variable(".weight", options.learn_scale ? Kind::norm : Kind::statistic,
                        options.initial_scale),
      .beta = variable(".bias", Kind::norm, 0),
      .running_mean = variable(".running_mean", Kind::statistic, 0),
      .running_variance = variable(".running_var", Kind::statistic, 1),
      .options = options};
  return append(x, layer::Activation{.norm = norm}, shape_of(x));
}

Value relu(Value x) { return append(x, layer::Activation{.relu = true}, shape_of(x)); }

Value add(Value x, Value y) {
  if (&x.network() != &y.network()) fail_usage("add: the two values belong to different networks.");
  if (shape_of(x) != shape_of(y)) {
    fail_usage("add: the shapes {} and {} differ.", describe_image_shape(shape_of(x)),
               describe_image_shape(shape_of(y)),
               Remedy("Pass one through conv() or subsample() first."));
  }
  return x.network().add_node({layer::Activation{}, {x.node(), y.node()}, shape_of(x)});
}

Value dropout(Value x, double rate) {
  const bool in_range = rate >= 0 && rate < 1;
  if (!in_range) fail_usage("dropout: rate {}. It must be from 0 to below 1.", rate);
  return append(x, layer::Dropout{rate, static_cast<int>(x.network().nodes().size())}, shape_of(x));
}

Value max_pool(Value x, const PoolOptions& options) {
  constexpr int largest_kernel = 16;  // The argmax is stored as a byte.
  if (options.kernel > largest_kernel) {
    fail_usage("max_pool: kernel {} is past the limit of {}.", options.kernel, largest_kernel,
               Remedy("Pool twice."));
  }
  const Window window =
      checked_window(x, "max_pool", options.kernel, options.stride, options.padding);
  return append(x, layer::MaxPool{window}, window.output_shape(shape_of(x), x.channels()));
}

Value global_average_pool(Value x) {
  return append(x, layer::GlobalAveragePool{}, vector_shape(x.channels()));
}

Value subsample(Value x, int stride, int channels) {
  const Window window = checked_window(x, "subsample", 1, stride, 0);
  if (channels < x.channels()) {
    fail_usage("subsample: cannot pad {} channels to {}.", x.channels(), channels,
               Remedy("Use conv() to narrow."));
  }
  return append(x, layer::Subsample{stride}, window.output_shape(shape_of(x), channels));
}

}  // namespace residua
