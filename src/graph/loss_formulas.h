// The losses of op::ElementLoss, written in the subset that C++, CUDA and OpenCL C have in common.
// Each returns the loss of one output, and stores its derivative in `slope`.
#ifdef __OPENCL_VERSION__
#define RESIDUA_LOSS_FORMULA static inline
#else
#pragma once

#include <cmath>

#include "base/host_and_device.h"

#define RESIDUA_LOSS_FORMULA RESIDUA_HOST_AND_DEVICE inline

namespace residua::formula {

using std::exp;
using std::log1p;
#endif

/// Only the exponential of a number below zero is taken, so no logit overflows.
RESIDUA_LOSS_FORMULA float sigmoid_cross_entropy(float logit, float target, float* slope) {
  const float small = exp(logit < 0 ? logit : -logit);
  const float tail = small / (1 + small);
  *slope = logit < 0 ? tail - target : (1 - target) - tail;
  return logit * (logit < 0 ? -target : 1 - target) + log1p(small);
}

RESIDUA_LOSS_FORMULA float squared_error(float output, float target, float* slope) {
  *slope = 2 * (output - target);
  return (output - target) * (output - target);
}

#ifndef __OPENCL_VERSION__
}  // namespace residua::formula
#endif
