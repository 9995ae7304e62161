#include "models/inverted_residual.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/network.h"
#include "models/squeeze_excite.h"

namespace residua {
namespace {

/// A depthwise filter's fan-out is that of one group. The last layer keeps PyTorch's default.
void draw_as_efficientnet(Variable& variable) {
  if (variable.name.ends_with("conv_dw.weight"))
    variable.magnitude = std::sqrt(2 / variable.fan_in());
  if (variable.kind != Variable::Kind::bias) return;
  variable.draw = Variable::Draw::constant;
  variable.magnitude = 0;
}

Value pointwise_norm(Value x, const std::string& name, const std::string& norm, int channels) {
  return batch_norm(conv(x, name, {.channels = channels, .kernel = 1}), norm);
}

Value inverted_branch(const InvertedResidualNet& net, Value x, const std::string& name,
                      const InvertedBlocks& block) {
  const int inputs = x.channels();
  const bool widens = block.expansion != 1;
  int norms = 0;
  const auto next_norm = [&] { return fmt::format("{}.bn{}", name, ++norms); };
  if (widens) {
    x = block.activation(pointwise_norm(x, name + ".conv_pw", next_norm(),
                                        round_channels(inputs * block.expansion)));
  }
  x = conv(x, name + ".conv_dw",
           {.channels = x.channels(),
            .kernel = block.kernel,
            .stride = block.stride,
            .groups = x.channels()});
  x = block.activation(batch_norm(x, next_norm()));
  if (block.squeeze_excite) {
    SqueezeExcite gate{name + ".se.conv_reduce", name + ".se.conv_expand", inputs / 4,
                       block.activation};
    if (net.v3_last_channels)
      gate = {gate.reduce, gate.expand, round_channels(x.channels() / 4.0), relu, hardsigmoid};
    x = gate(x);
  }
  return pointwise_norm(x, name + (widens ? ".conv_pwl" : ".conv_pw"), next_norm(),
                        round_channels(block.channels * net.width));
}

/// Lists a stage's blocks one by one.
std::vector<InvertedBlocks> blocks_of(const InvertedResidualNet::Stage& stage, double depth) {
  std::vector<InvertedBlocks> blocks;
  for (InvertedBlocks run : stage) {
    for (int i = 0; i < std::ceil(run.repeats * depth); ++i) {
      blocks.push_back(run);
      run.stride = 1;
    }
  }
  return blocks;
}

}  // namespace

int round_channels(double channels) {
  const int nearest = std::max(8, static_cast<int>(channels + 4) / 8 * 8);
  return nearest < 0.9 * channels ? nearest + 8 : nearest;
}

Value InvertedResidualNet::operator()(Value images, int classes) const {
  Network& network = images.network();
  Value x = conv(images, "conv_stem", {.channels = stem_channels, .stride = 2});
  x = activation(batch_norm(x, "bn1"));
  double all_blocks = v3_last_channels ? 1 : 0;
  for (const Stage& stage : stages)
    all_blocks += static_cast<double>(blocks_of(stage, depth).size());
  int number = 0;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    int position = 0;
    for (const InvertedBlocks& block : blocks_of(stages[stage], depth)) {
      const Value branch =
          inverted_branch(*this, x, fmt::format("blocks.{}.{}", stage, position++), block);
      const double rate = network.drop_path_rate() * number++ / all_blocks;
      const bool keeps_shape = block.stride == 1 && branch.channels() == x.channels();
      x = keeps_shape ? add(stochastic_depth(branch, rate), x) : branch;
    }
  }
  if (v3_last_channels) {
    const std::string name = fmt::format("blocks.{}.0", stages.size());
    x = pointwise_norm(x, name + ".conv", name + ".bn1", round_channels(*v3_last_channels * width));
    x = activation(conv(global_average_pool(activation(x)), "conv_head",
                        {.channels = head_channels, .kernel = 1, .bias = true}));
  } else {
    x = global_average_pool(activation(pointwise_norm(x, "conv_head", "bn2", head_channels)));
  }
  x = linear(dropout(x, network.dropout_rate()), "classifier", {.outputs = classes});
  network.set_initializer(draw_as_efficientnet);
  return x;
}

TensorLandmarks inverted_residual_landmarks() {
  return {
      "blocks.0.0.conv_dw.weight", {"conv_stem.weight"}, "classifier", "", "timm's tf_ variants"};
}

}  // namespace residua
