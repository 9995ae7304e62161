// MobileNetV2 (Sandler et al. 2018, Table 2) and MobileNetV3 (Howard et al. 2019, Tables 1 and 2).
// The tables' columns are repeats, kernel, stride, expansion, channels, activation and
// squeeze-excite.
#include <algorithm>

#include "models/inverted_residual.h"

namespace residua {
namespace {

using Stages = std::vector<InvertedResidualNet::Stage>;

InvertedResidualNet mobilenet_v2(double width) {
  const Stages stages{{{1, 3, 1, 1, 16, relu6}},   //
                      {{2, 3, 2, 6, 24, relu6}},   //
                      {{3, 3, 2, 6, 32, relu6}},   //
                      {{4, 3, 2, 6, 64, relu6}},   //
                      {{3, 3, 1, 6, 96, relu6}},   //
                      {{3, 3, 2, 6, 160, relu6}},  //
                      {{1, 3, 1, 6, 320, relu6}}};
  return {round_channels(32 * width), stages, std::max(1280, round_channels(1280 * width)), relu6,
          width};
}

InvertedResidualNet mobilenet_v3_small(double width) {
  const Stages stages{{{1, 3, 2, 1, 16, relu, true}},
                      {{1, 3, 2, 4.5, 24, relu}, {1, 3, 1, 3.67, 24, relu}},
                      {{1, 5, 2, 4, 40, hardswish, true}, {2, 5, 1, 6, 40, hardswish, true}},
                      {{2, 5, 1, 3, 48, hardswish, true}},
                      {{3, 5, 2, 6, 96, hardswish, true}}};
  return {16, stages, 1024, hardswish, width, 1, 576};
}

InvertedResidualNet mobilenet_v3_large(double width) {
  const Stages stages{
      {{1, 3, 1, 1, 16, relu}},
      {{1, 3, 2, 4, 24, relu}, {1, 3, 1, 3, 24, relu}},
      {{3, 5, 2, 3, 40, relu, true}},
      {{1, 3, 2, 6, 80, hardswish}, {1, 3, 1, 2.5, 80, hardswish}, {2, 3, 1, 2.3, 80, hardswish}},
      {{2, 3, 1, 6, 112, hardswish, true}},
      {{3, 5, 2, 6, 160, hardswish, true}}};
  return {16, stages, 1280, hardswish, width, 1, 960};
}

}  // namespace

Family mobilenets() {
  const auto row = [](const char* name, const InvertedResidualNet& network, bool bicubic = true) {
    return Model{.name = name, .architecture = network, .timm = TimmInput{.bicubic = bicubic}};
  };
  return {"MobileNet",
          "mobilenetv3_large_100",
          {row("mobilenetv2_050", mobilenet_v2(0.5)),  //
           row("mobilenetv2_100", mobilenet_v2(1)),    //
           row("mobilenetv2_140", mobilenet_v2(1.4)),
           row("mobilenetv3_small_050", mobilenet_v3_small(0.5)),
           row("mobilenetv3_small_075", mobilenet_v3_small(0.75)),
           row("mobilenetv3_small_100", mobilenet_v3_small(1)),
           row("mobilenetv3_large_075", mobilenet_v3_large(0.75), /*bicubic=*/false),
           row("mobilenetv3_large_100", mobilenet_v3_large(1))},
          inverted_residual_landmarks()};
}

}  // namespace residua
