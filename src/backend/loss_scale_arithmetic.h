#pragma once

#include "base/host_and_device.h"
#include "graph/ops.h"

namespace residua {

RESIDUA_HOST_AND_DEVICE inline void adjust_loss_scale(bool overflowed, Index growth_interval,
                                                      float* state) {
  using op::LossScaleField;
  float& scale = state[LossScaleField::scale];
  float& clean_steps = state[LossScaleField::clean_steps];
  if (overflowed) {
    if (scale > op::AdjustLossScale::smallest) scale /= 2;
    clean_steps = 0;
    ++state[LossScaleField::skipped_steps];
  } else if (++clean_steps >= static_cast<float>(growth_interval)) {
    if (scale < op::AdjustLossScale::largest) scale *= 2;
    clean_steps = 0;
  }
}

}  // namespace residua
