// DenseNet-BC: Huang et al. 2017, Table 1.
#include <fmt/format.h>

#include <array>

#include "graph/network.h"
#include "models/catalog.h"

namespace residua {
namespace {

struct DenseNet {
  std::array<int, 4> depth;
  /// Each layer adds this many channels.
  int growth = 32;

  Value operator()(Value x, int classes) const {
    x = conv(x, "features.conv0",
             {.channels = 2 * growth, .kernel = 7, .stride = 2, .init = Init::he_fan_in});
    x = max_pool(relu(batch_norm(x, "features.norm0")), {.kernel = 3, .stride = 2, .padding = 1});
    for (int block = 1; block <= 4; ++block) {
      for (int layer = 1; layer <= depth.at(block - 1); ++layer) {
        const std::string name = fmt::format("features.denseblock{}.denselayer{}", block, layer);
        const Value narrow = preactivated(x, name, "1", 4 * growth, 1);
        x = concatenate({x, preactivated(narrow, name, "2", growth, 3)});
      }
      if (block == 4) break;
      x = preactivated(x, fmt::format("features.transition{}", block), "", x.channels() / 2, 1);
      x = average_pool(x, {.kernel = 2, .stride = 2});
    }
    x = global_average_pool(relu(batch_norm(x, "features.norm5")));
    return linear(dropout(x, x.network().dropout_rate()), "classifier", {.outputs = classes});
  }

  static Value preactivated(Value x, const std::string& name, const char* number, int channels,
                            int kernel) {
    return conv(relu(batch_norm(x, name + ".norm" + number)), name + ".conv" + number,
                {.channels = channels, .kernel = kernel, .init = Init::he_fan_in});
  }
};

}  // namespace

Family densenets() {
  const auto row = [](const char* name, DenseNet network) {
    return Model{.name = name, .architecture = network, .timm = TimmInput{}};
  };
  return {"DenseNet",
          "densenet121",
          {row("densenet121", {{6, 12, 24, 16}}),      //
           row("densenet161", {{6, 12, 36, 24}, 48}),  //
           row("densenet169", {{6, 12, 32, 32}}),      //
           row("densenet201", {{6, 12, 48, 32}})},
          TensorLandmarks{"features.denseblock1.denselayer1.conv1.weight",
                          {"features.conv0.weight"},
                          "classifier"}};
}

}  // namespace residua
