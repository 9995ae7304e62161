// EfficientNet: Tan and Le 2019, Table 1, scaled in width and depth.
#include "models/inverted_residual.h"

namespace residua {
namespace {

Model efficientnet(const char* name, double width, double depth, Index image_size,
                   const TimmInput& input = {}) {
  // The columns are repeats, kernel, stride, expansion, channels, activation and squeeze-excite.
  const std::vector<InvertedResidualNet::Stage> stages{{{1, 3, 1, 1, 16, silu, true}},   //
                                                       {{2, 3, 2, 6, 24, silu, true}},   //
                                                       {{2, 5, 2, 6, 40, silu, true}},   //
                                                       {{3, 3, 2, 6, 80, silu, true}},   //
                                                       {{3, 5, 1, 6, 112, silu, true}},  //
                                                       {{4, 5, 2, 6, 192, silu, true}},  //
                                                       {{1, 3, 1, 6, 320, silu, true}}};
  const InvertedResidualNet network{
      round_channels(32 * width), stages, round_channels(1280 * width), silu, width, depth};
  return {.name = name, .architecture = network, .image_size = image_size, .timm = input};
}

}  // namespace

Family efficientnets() {
  const TimmInput of_b1{.crop_ratio = 0.9, .statistics = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}};
  return {"EfficientNet",
          "efficientnet_b0",
          {efficientnet("efficientnet_b0", 1.0, 1.0, 224),
           efficientnet("efficientnet_b1", 1.0, 1.1, 240, of_b1),
           efficientnet("efficientnet_b2", 1.1, 1.2, 256),
           efficientnet("efficientnet_b3", 1.2, 1.4, 288),
           efficientnet("efficientnet_b4", 1.4, 1.8, 320)},
          inverted_residual_landmarks()};
}

}  // namespace residua
