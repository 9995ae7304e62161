#include "models/pretrained.h"

#include <fmt/format.h>

#include <array>

namespace residua {

std::optional<std::string> pretrained_weights_of(std::string_view model) {
  // These are the defaults of timm 1.0. The hub has no name without a tag.
  static constexpr auto repositories =
      std::to_array<std::string_view>({"resnet18.a1_in1k",
                                       "resnet34.a1_in1k",
                                       "resnet50.a1_in1k",
                                       "resnet101.a1h_in1k",
                                       "resnet152.a1h_in1k",
                                       "resnext50_32x4d.a1h_in1k",
                                       "resnext101_32x4d.fb_ssl_yfcc100m_ft_in1k",
                                       "resnext101_32x8d.tv_in1k",
                                       "wide_resnet50_2.racm_in1k",
                                       "resnet18d.ra2_in1k",
                                       "resnet26d.bt_in1k",
                                       "resnet34d.ra2_in1k",
                                       "resnet50d.ra2_in1k",
                                       "resnet101d.ra2_in1k",
                                       "resnet152d.ra2_in1k",
                                       "resnet200d.ra2_in1k",
                                       "resnext50d_32x4d.bt_in1k",
                                       "seresnet50.a1_in1k",
                                       "seresnet152d.ra2_in1k",
                                       "seresnext26d_32x4d.bt_in1k",
                                       "seresnext50_32x4d.racm_in1k",
                                       "seresnext101_32x4d.gluon_in1k",
                                       "seresnext101_32x8d.ah_in1k",
                                       "densenet121.ra_in1k",
                                       "densenet161.tv_in1k",
                                       "densenet169.tv_in1k",
                                       "densenet201.tv_in1k",
                                       "efficientnet_b0.ra_in1k",
                                       "efficientnet_b1.ra4_e3600_r240_in1k",
                                       "efficientnet_b2.ra_in1k",
                                       "efficientnet_b3.ra2_in1k",
                                       "efficientnet_b4.ra2_in1k",
                                       "mobilenetv2_050.lamb_in1k",
                                       "mobilenetv2_100.ra_in1k",
                                       "mobilenetv2_140.ra_in1k",
                                       "mobilenetv3_small_050.lamb_in1k",
                                       "mobilenetv3_small_075.lamb_in1k",
                                       "mobilenetv3_small_100.lamb_in1k",
                                       "mobilenetv3_large_100.ra_in1k",
                                       "convnext_atto.d2_in1k",
                                       "convnext_femto.d1_in1k",
                                       "convnext_pico.d1_in1k",
                                       "convnext_nano.in12k_ft_in1k",
                                       "convnext_tiny.in12k_ft_in1k",
                                       "convnext_small.in12k_ft_in1k",
                                       "convnext_base.fb_in22k_ft_in1k"});
  for (const std::string_view repository : repositories) {
    if (repository.substr(0, repository.find('.')) == model)
      return fmt::format("hf:timm/{}", repository);
  }
  return std::nullopt;
}

}  // namespace residua
