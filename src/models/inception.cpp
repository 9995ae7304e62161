// GoogLeNet and Inception v3 and v4 (Szegedy et al. 2014, 2015 and 2016), as tf_cnn_benchmarks
// builds them: without auxiliary heads, and with layers that are numbered in order.
#include <fmt/format.h>

#include "models/catalog.h"
#include "models/tf_cnn.h"

namespace residua {
namespace {

/// A convolution with its ReLU. It keeps the image's size unless it says otherwise.
struct Unit {
  int channels;
  KernelSize kernel = {1, 1};
  int stride = 1;
  int padding = same_padding;
};

constexpr KernelSize k3x3{3, 3}, k5x5{5, 5}, k1x3{1, 3}, k3x1{3, 1}, k1x7{1, 7}, k7x1{7, 1};

Unit unpadded(int channels) { return {channels, k3x3, 1, 0}; }
Unit halving(int channels) { return {channels, k3x3, 2, 0}; }

Value halve(Value x, int padding = 0) { return max_pool(x, {3, 2, padding}); }
Value local_max(Value x) { return max_pool(x, {3, 1, same_padding}); }
Value local_average(Value x) { return average_pool(x, {3, 1, same_padding}); }

/// Applies units one after another. Each has a batch norm, or else a bias.
struct Tower {
  bool has_norms;
  int count = 0;

  Value operator()(Value x, std::initializer_list<Unit> units) {
    for (const Unit& unit : units) {
      x = conv(x, fmt::format("conv{}", count), unit.kernel,
               {.channels = unit.channels,
                .stride = unit.stride,
                .padding = unit.padding,
                .bias = !has_norms});
      if (has_norms) x = batch_norm(x, fmt::format("bn{}", count), tf_cnn_norm);
      x = relu(x);
      ++count;
    }
    return x;
  }
};

Value googlenet(Value x, int classes) {
  Tower tower{.has_norms = false};
  const auto mix = [&](int ones, int before_threes, int threes, int before_fives, int fives,
                       int pooled) {
    x = concatenate({tower(x, {{ones}}),  //
                     tower(x, {{before_threes}, {threes, k3x3}}),
                     tower(x, {{before_fives}, {fives, k5x5}}),  //
                     tower(local_max(x), {{pooled}})});
  };
  x = halve(tower(x, {{64, {7, 7}, 2}}), same_padding);
  x = halve(tower(x, {{64}, {192, k3x3}}), same_padding);
  mix(64, 96, 128, 16, 32, 32);
  mix(128, 128, 192, 32, 96, 64);
  x = halve(x, same_padding);
  mix(192, 96, 208, 16, 48, 64);
  mix(160, 112, 224, 24, 64, 64);
  mix(128, 128, 256, 24, 64, 64);
  mix(112, 144, 288, 32, 64, 64);
  mix(256, 160, 320, 32, 128, 128);
  x = halve(x, same_padding);
  mix(256, 160, 320, 32, 128, 128);
  mix(384, 192, 384, 48, 128, 128);
  return tf_cnn_head(global_average_pool(x), classes);
}

Value inception3(Value x, int classes) {
  Tower tower{.has_norms = true};
  x = halve(tower(x, {halving(32), unpadded(32), {64, k3x3}}));
  x = halve(tower(x, {{80}, unpadded(192)}));
  for (const int pooled : {32, 64, 64}) {
    x = concatenate({tower(x, {{64}}),                          //
                     tower(x, {{48}, {64, k5x5}}),              //
                     tower(x, {{64}, {96, k3x3}, {96, k3x3}}),  //
                     tower(local_average(x), {{pooled}})});
  }
  x = concatenate({tower(x, {halving(384)}), tower(x, {{64}, {96, k3x3}, halving(96)}), halve(x)});
  for (const int n : {128, 160, 160, 192}) {
    x = concatenate({tower(x, {{192}}),  //
                     tower(x, {{n}, {n, k1x7}, {192, k7x1}}),
                     tower(x, {{n}, {n, k7x1}, {n, k1x7}, {n, k7x1}, {192, k1x7}}),
                     tower(local_average(x), {{192}})});
  }
  x = concatenate({tower(x, {{192}, halving(320)}),
                   tower(x, {{192}, {192, k1x7}, {192, k7x1}, halving(192)}), halve(x)});
  for (const auto pool : {local_average, local_max}) {
    std::vector<Value> parts{tower(x, {{320}})};
    const auto fork = [&](Value shared) {
      parts.insert(parts.end(), {tower(shared, {{384, k1x3}}), tower(shared, {{384, k3x1}})});
    };
    fork(tower(x, {{384}}));
    fork(tower(x, {{448}, {384, k3x3}}));
    parts.push_back(tower(pool(x), {{192}}));
    x = concatenate(parts);
  }
  return tf_cnn_head(global_average_pool(x), classes);
}

Value inception4(Value x, int classes) {
  Tower tower{.has_norms = true};
  x = tower(x, {halving(32), unpadded(32), {64, k3x3}});
  x = concatenate({halve(x), tower(x, {halving(96)})});
  x = concatenate(
      {tower(x, {{64}, unpadded(96)}), tower(x, {{64}, {64, k7x1}, {64, k1x7}, unpadded(96)})});
  x = concatenate({tower(x, {halving(192)}), halve(x)});
  for (int i = 0; i < 4; ++i) {
    x = concatenate({tower(local_average(x), {{96}}),  //
                     tower(x, {{96}}),                 //
                     tower(x, {{64}, {96, k3x3}}),     //
                     tower(x, {{64}, {96, k3x3}, {96, k3x3}})});
  }
  x = concatenate(
      {halve(x), tower(x, {halving(384)}), tower(x, {{192}, {224, k3x3}, halving(256)})});
  for (int i = 0; i < 7; ++i) {
    x = concatenate({tower(local_average(x), {{128}}),  //
                     tower(x, {{384}}),                 //
                     tower(x, {{192}, {224, k1x7}, {256, k7x1}}),
                     tower(x, {{192}, {192, k1x7}, {224, k7x1}, {224, k1x7}, {256, k7x1}})});
  }
  x = concatenate({halve(x), tower(x, {{192}, halving(192)}),
                   tower(x, {{256}, {256, k1x7}, {320, k7x1}, halving(320)})});
  for (int i = 0; i < 3; ++i) {
    std::vector<Value> parts{tower(local_average(x), {{256}}), tower(x, {{256}})};
    const auto fork = [&](Value shared, KernelSize first, KernelSize second) {
      parts.insert(parts.end(), {tower(shared, {{256, first}}), tower(shared, {{256, second}})});
    };
    fork(tower(x, {{384}}), k1x3, k3x1);
    fork(tower(x, {{384}, {448, k1x3}, {512, k3x1}}), k3x1, k1x3);
    x = concatenate(parts);
  }
  return tf_cnn_head(dropout(global_average_pool(x), 0.2), classes);
}

}  // namespace

Family inceptions() {
  return {"Inception",
          "inception3",
          {{"googlenet", googlenet, 224, 1001},
           {"inception3", inception3, 299, 1001},
           {"inception4", inception4, 299, 1001}}};
}

}  // namespace residua
