#include "support/wirings.h"

#include <algorithm>
#include <array>

#include "base/random.h"

namespace residua::testing {

Value random_wiring(Value x, int layers, std::uint64_t seed) {
  Random random(seed, Purpose::checking);
  const int channels = x.channels();
  std::vector<Value> values{x};
  std::vector<Value> unused = values;
  const auto pick = [&] {
    const Value chosen =
        values[random.coin() ? std::ssize(values) - 1 : random.below(std::ssize(values))];
    std::erase_if(unused, [&](Value value) { return value.node() == chosen.node(); });
    return chosen;
  };
  const auto function = [&](Value input) {
    constexpr std::array others{relu6, sigmoid, silu, gelu, hardsigmoid, hardswish};
    return random.coin() ? relu(input) : others.at(random.below(std::ssize(others)))(input);
  };
  std::string name;
  const auto filter = [&](Value input, int kernel, int groups = 1) {
    return conv(input, name + "_conv",
                {.channels = channels,
                 .kernel = kernel,
                 .groups = groups,
                 .bias = random.below(3) == 0,
                 .init = Init::he_fan_in});
  };
  const std::vector<std::function<Value(Value)>> kinds{
      [&](Value a) { return filter(a, 1); },
      [&](Value a) { return filter(function(a), 1); },
      [&](Value a) { return filter(a, 3); },
      [&](Value a) { return filter(a, 3, channels); },
      [&](Value a) { return add(filter(a, random.coin() ? 1 : 3), a); },
      [&](Value a) { return batch_norm(a, name); },
      [&](Value a) { return function(batch_norm(a, name)); },
      [&](Value a) { return function(add(batch_norm(a, name), pick())); },
      [&](Value a) { return add(a, pick()); },
      [&](Value a) { return add(a, layer_scale(pick(), name + ".gamma", 0.5)); },
      [&](Value a) { return layer_norm(a, name, 0.01); },
      [&](Value a) { return multiply(a, sigmoid(pick())); },
      [&](Value a) { return multiply(a, function(global_average_pool(pick()))); },
      [&](Value a) { return add(global_average_pool(pick()), a); },
      [&](Value a) { return filter(function(batch_norm(concatenate({a, pick()}), name)), 1); },
      [&](Value a) {
        const Value inner = concatenate({a, pick()});
        const Value grown = filter(relu(batch_norm(inner, name)), 1);
        return conv(batch_norm(concatenate({inner, grown}), name + "_outer"), name + "_last",
                    {.channels = channels, .kernel = 1});
      },
      [&](Value a) { return random.coin() ? dropout(a, 0.3) : stochastic_depth(a, 0.3); },
      [&](Value a) { return average_pool(a, {3, 1, 1}); }};
  for (int i = 0; i < layers; ++i) {
    name = "layer" + std::to_string(i);
    const Value input = pick();
    values.push_back(kinds[random.below(std::ssize(kinds))](input));
    unused.push_back(values.back());
  }
  x = unused[0];
  for (std::size_t i = 1; i < unused.size(); ++i) x = add(x, unused[i]);
  return x;
}

}  // namespace residua::testing
