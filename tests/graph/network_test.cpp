#include "graph/network.h"

#include "graph/graph.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Value classify(Value x, int classes) { return linear(x, "fc", {.outputs = classes}); }

Network network_of(const std::function<Value(Value)>& body) {
  return {[&](Value x, int classes) { return classify(body(x), classes); }, {1, 8, 8, 3}, 2};
}

std::string refusal_of(const std::function<Value(Value)>& body) {
  return error_from(ErrorKind::usage, [&] { network_of(body); });
}

TEST(Network, RefusesMistakesByName) {
  EXPECT_THAT(refusal_of([](Value x) { return add(x, conv(x, "a", {.channels = 4})); }),
              HasSubstr("8x8x3 and 8x8x4"));
  EXPECT_THAT(refusal_of([](Value x) { return conv(x, "a", {.channels = 4, .groups = 2}); }),
              HasSubstr("a: 3 to 4 channels in 2 groups"));
  EXPECT_THAT(
      refusal_of([](Value x) { return conv(x, "a", {.channels = 4, .kernel = 9, .padding = 0}); }),
      HasSubstr("does not fit"));
  EXPECT_THAT(refusal_of([](Value x) { return conv(x, "a", {.channels = 4, .stride = 0}); }),
              HasSubstr("stride 0"));
  EXPECT_THAT(refusal_of([](Value x) { return batch_norm(batch_norm(x, "a"), "a"); }),
              HasSubstr("two tensors named a.weight"));
  EXPECT_THAT(refusal_of([](Value x) {
                std::ignore = relu(x);
                return x;
              }),
              HasSubstr("does not lead to its output"));
  EXPECT_THAT(error_from(ErrorKind::usage,
                         [] { Network([](Value x, int) { return classify(x, 3); }, {}, 2); }),
              HasSubstr("2 logits are needed"));
}

TEST(Network, RefusesValuesThatCannotBeCombined) {
  EXPECT_THAT(refusal_of([](Value x) { return multiply(x, max_pool(x, {})); }),
              HasSubstr("multiply: the shapes 8x8x3 and 4x4x3"));
  EXPECT_THAT(refusal_of([](Value x) { return concatenate({x, max_pool(x, {})}); }),
              HasSubstr("differ in height or width"));
  EXPECT_THAT(refusal_of([](Value) { return concatenate({}); }), HasSubstr("no values"));
  EXPECT_THAT(
      refusal_of([](Value x) { return conv(x, "a", {1, 7}, {.channels = 4, .padding = 3}); }),
      HasSubstr("kernel 1x7, stride 1, padding 3"));
  EXPECT_THAT(refusal_of([](Value x) {
                auxiliary_head(x, 0.4);
                return x;
              }),
              HasSubstr("an auxiliary head's output is 8x8x3"));
  EXPECT_THAT(error_from(ErrorKind::usage, [] { Network(classify, {}, 2, {.drop_path = 0.1}); }),
              HasSubstr("--drop-path"));
}

TEST(Network, LaysVariablesOutInTheOrderOfTheBackwardPass) {
  const Network network = network_of([](Value x) { return conv(x, "a", {.channels = 4}); });
  std::vector<Index> offsets;
  for (const Variable& variable : network.variables()) offsets.push_back(variable.offset);
  EXPECT_THAT(offsets, ElementsAre(16 + 512, 16, 0));
  EXPECT_EQ(network.parameter_count(), 108 + 512 + 2);
}

TEST(JoiningActivations, JoinsTwoNormsAnAdditionAndARelu) {
  const auto nodes = join_activations(network_of([](Value x) {
                                        return relu(add(batch_norm(x, "a"), batch_norm(x, "b")));
                                      }).nodes());
  ASSERT_EQ(nodes.size(), 4U);
  const auto& fused = std::get<layer::Activation>(nodes[1].layer);
  EXPECT_TRUE(fused.norm && fused.residual_norm && fused.function == Nonlinearity::relu);
  EXPECT_THAT(nodes[1].inputs, ElementsAre(0, 0));
}

TEST(JoiningActivations, KeepsAValueThatIsUsedTwice) {
  const Network network = network_of([](Value x) {
    const Value shared = batch_norm(x, "a");
    return add(relu(shared), shared);
  });
  EXPECT_EQ(join_activations(network.nodes()).size(), network.nodes().size());
}

TEST(Graph, RefusesOperationsThatDoNotFit) {
  Graph graph(Precision::fp32);
  const TensorId x = graph.persistent("x", {2, 4, 4, 3}, DType::f32);
  const TensorId unwritten = graph.transient({2, 4, 4, 3}, DType::f32);
  const auto averaging = [&](TensorId input, Shape shape, DType type) {
    return error_from(ErrorKind::failure, [&] {
      graph.add(op::ImageSum{.x = input, .y = graph.transient(shape, type)});
    });
  };
  EXPECT_THAT(averaging(x, {2, 1, 1, 4}, DType::f32), HasSubstr("do not fit"));
  EXPECT_THAT(averaging(x, {2, 1, 1, 3}, DType::f16), HasSubstr("do not fit"));
  EXPECT_THAT(averaging(unwritten, {2, 1, 1, 3}, DType::f32), HasSubstr("written before"));
}

}  // namespace
}  // namespace residua::testing
