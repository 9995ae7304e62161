// Finite differences in double check the derived backward pass together with the reference's
// gradient operations, which in turn check every other back end.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "backend/reference/reference_backend.h"
#include "backend/runtime.h"
#include "base/parallel.h"
#include "base/random.h"
#include "data/loader.h"
#include "graph/backward.h"
#include "graph/buffers.h"
#include "support/wirings.h"

namespace residua {
namespace {

using Body = std::function<Value(Value)>;
using Doubles = std::vector<double>;

constexpr Shape images{3, 5, 4, 2};
constexpr Index classes = 3;

/// A convolution before the body, so that the body's data gradient reaches a parameter.
Network wrap(const Body& body) {
  return {[&](Value x, int outputs) {
            return linear(body(conv(x, "first", {.channels = 4, .kernel = 1})), "fc",
                          {.outputs = outputs});
          },
          images, classes};
}

Graph loss_and_gradients(const Network& network, Loss loss = Loss::softmax_cross_entropy) {
  Graph graph(Precision::fp64);
  append_backward(graph, network,
                  append_forward(graph, network, images.n, Pass::training, {.loss = loss}));
  return graph;
}

Doubles draw(Index count, double low, double high) {
  Random random(count, Purpose::checking);
  Doubles values(count);
  for (double& value : values) value = random.uniform(low, high);
  return values;
}

/// Freezes the variables up to the layer of the `frozen`-th, if that is not 0.
void expect_true_gradients(const Body& body, std::size_t frozen = 0,
                           Loss loss = Loss::softmax_cross_entropy) {
  set_thread_count(1);
  Network network = wrap(body);
  frozen = std::min(frozen, network.variables().size() - 2);
  if (frozen > 0) network.freeze_through(layer_of(network.variables()[frozen - 1]));
  const auto backend = make_reference_backend();
  Runtime runtime(*backend, {loss_and_gradients(network, loss)});
  const auto put = [&](std::string_view name, const Doubles& values) {
    runtime.upload(name, 0, values.data(), 8 * std::ssize(values));
  };
  const auto get = [&](std::string_view name, Index count) {
    Doubles values(count);
    runtime.download(name, 0, values.data(), 8 * count);
    return values;
  };
  Doubles weights;
  for (const double head : network.head_weights())
    weights.insert(weights.end(), {0.7 * head, 0, 0.3 * head});
  const auto loss_at = [&](const Doubles& parameters) {
    put(buffer::parameters, parameters);
    runtime.program(0).replay();
    const Doubles losses = get(buffer::losses, std::ssize(weights));
    return std::inner_product(losses.begin(), losses.end(), weights.begin(), 0.0);
  };
  runtime.upload(buffer::pixels, 0, synthetic_batch(images, classes, 1).pixels.data(),
                 images.elements());
  put(buffer::targets, draw(images.n * classes, 0, 0.6));
  if (loss != Loss::softmax_cross_entropy)
    put(buffer::target_weights, draw(images.n * classes, 0, 2));
  put(buffer::sample_weights, weights);
  if (const Index count = network.statistics_buffer_size(); count > 0)
    put(buffer::statistics, draw(count - 12, 0.1, 0.4));
  if (runtime.memory().buffer_bytes.contains(buffer::dropout_keys))
    put(buffer::dropout_keys, draw(images.n, 0, 1));
  const Doubles parameters = draw(network.parameter_buffer_size(), -0.6, 0.6);
  loss_at(parameters);
  const Doubles gradients = get(buffer::gradients, network.unfrozen_parameter_size());

  constexpr double step = 1e-6;
  double largest = 0;
  for (const Variable& variable : network.variables()) {
    if (!variable.learns()) continue;
    const Index count = variable.shape.elements();
    for (Index i = 0; i < count; i += 1 + count / 24) {
      Doubles moved = parameters;
      moved[variable.offset + i] += step;
      const double above = loss_at(moved);
      moved[variable.offset + i] -= 2 * step;
      const double slope = (above - loss_at(moved)) / (2 * step);
      ASSERT_NEAR(gradients[variable.offset + i], slope, 1e-7 * (1 + std::abs(slope)))
          << variable.name << "[" << i << "]";
      largest = std::max(largest, std::abs(slope));
    }
  }
  EXPECT_GT(largest, 1e-3);
}

Value widen(Value x, const std::string& name) { return conv(x, name, {.channels = 4}); }

std::map<std::string, Body> bodies() {
  return {
      {"strided", [](Value x) { return conv(x, "a", {.channels = 3, .stride = 2, .bias = true}); }},
      {"grouped", [](Value x) { return conv(x, "a", {.channels = 6, .kernel = 2, .groups = 2}); }},
      {"norm", [](Value x) { return batch_norm(x, "a"); }},
      {"fixed scale", [](Value x) { return relu(batch_norm(x, "a", {.learn_scale = false})); }},
      {"same padding",
       [](Value x) { return conv(x, "a", {.channels = 3, .stride = 2, .padding = same_padding}); }},
      {"dropout", [](Value x) { return dropout(x, 0.5); }},
      {"relu", [](Value x) { return relu(x); }},
      {"norm relu", [](Value x) { return relu(batch_norm(x, "a")); }},
      {"identity block", [](Value x) { return relu(add(batch_norm(widen(x, "a"), "b"), x)); }},
      {"projection block",
       [](Value x) {
         return relu(add(batch_norm(widen(x, "a"), "b"), batch_norm(widen(x, "c"), "d")));
       }},
      {"max pool", [](Value x) { return max_pool(x, {.kernel = 3, .stride = 2, .padding = 1}); }},
      {"global pool", [](Value x) { return global_average_pool(x); }},
      {"average pool", [](Value x) { return average_pool(x, {3, 2, same_padding}); }},
      {"rectangle", [](Value x) { return conv(x, "a", {1, 3}, {.channels = 3}); }},
      {"pointwise linear", [](Value x) { return pointwise_linear(x, "a", {.outputs = 5}); }},
      {"layer norm", [](Value x) { return layer_norm(x, "a"); }},
      {"layer norm gelu", [](Value x) { return gelu(layer_norm(x, "a")); }},
      {"layer scale", [](Value x) { return add(x, layer_scale(widen(x, "a"), "b.gamma", 1)); }},
      {"squared", [](Value x) { return multiply(x, x); }},
      {"gated", [](Value x) { return multiply(global_average_pool(widen(x, "a")), x); }},
      {"broadcast sum", [](Value x) { return add(x, global_average_pool(widen(x, "a"))); }},
      {"concatenated", [](Value x) { return concatenate({x, conv(x, "a", {.channels = 3}), x}); }},
      {"stochastic depth", [](Value x) { return add(stochastic_depth(widen(x, "a"), 0.3), x); }},
      {"auxiliary head",
       [](Value x) {
         auxiliary_head(linear(silu(x), "a", {.outputs = classes}), 0.4);
         return widen(x, "b");
       }},
      {"subsample", [](Value x) { return subsample(x, 2, 7); }},
      {"added to itself", [](Value x) { return add(x, x); }}};
}

TEST(Gradients, MatchFiniteDifferences) {
  for (const auto& [name, body] : bodies()) {
    SCOPED_TRACE(name);
    expect_true_gradients(body);
  }
}

TEST(Gradients, OfTheOtherLossesMatchFiniteDifferences) {
  for (const Loss loss : {Loss::sigmoid_cross_entropy, Loss::squared_error})
    expect_true_gradients(bodies().at("auxiliary head"), 0, loss);
}

TEST(Gradients, EveryFunctionsSlopeIsThatOfItsValues) {
  for (std::size_t position = 0; position < nonlinearity_names.size(); ++position) {
    const auto function = static_cast<Nonlinearity>(position);
    for (const double x : draw(200, -8, 8)) {
      const double slope = (value_at(function, x + 1e-6) - value_at(function, x - 1e-6)) / 2e-6;
      ASSERT_NEAR(slope_at(function, x), slope, 1e-8) << name_of(function) << " at " << x;
    }
  }
}

TEST(Gradients, TheCasesAboveReachEveryOperationBeforeTheUpdate) {
  std::set<std::size_t> reached;
  for (const auto& [name, body] : bodies()) {
    const Graph graph = loss_and_gradients(
        wrap(body), name == "auxiliary head" ? Loss::squared_error : Loss::softmax_cross_entropy);
    for (const Op& operation : graph.ops()) reached.insert(operation.index());
  }
  EXPECT_EQ(reached.size(), Op(op::Convert{}).index());
}

TEST(Gradients, MatchFiniteDifferencesInRandomNetworks) {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    expect_true_gradients([&](Value x) { return testing::random_wiring(x, 7, seed); });
    expect_true_gradients([&](Value x) { return testing::random_wiring(x, 7, seed); },
                          1 + seed % 9);
  }
}

}  // namespace
}  // namespace residua
