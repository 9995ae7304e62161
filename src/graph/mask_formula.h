// The random masks of op::Dropout, written in the subset that C++, CUDA and OpenCL C have in
// common. A mask is a hash of its position, so it is never stored, and every device draws the same.
#ifdef __OPENCL_VERSION__
#define RESIDUA_MASK_FORMULA static inline
#else
#pragma once

#include "base/host_and_device.h"

#define RESIDUA_MASK_FORMULA RESIDUA_HOST_AND_DEVICE inline

namespace residua::formula {
#endif

/// One image's random bits for one step.
struct ImageKey {
  unsigned low, high;
};

/// A value is dropped if its hash is below `threshold`, and otherwise multiplied by `scale`.
struct MaskRule {
  unsigned layer, threshold, whole_images;
  float scale;
};

/// This is the finalizer of Appleby's MurmurHash3, in which each bit changes every other.
RESIDUA_MASK_FORMULA unsigned scrambled(unsigned bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13U)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16U);
}

/// Returns the factor on an `element`, which is counted from the start of its image.
RESIDUA_MASK_FORMULA float mask_factor(struct MaskRule rule, struct ImageKey key,
                                       unsigned element) {
  const unsigned position = rule.whole_images != 0 ? 0 : element;
  const unsigned hash = scrambled(scrambled(key.low + position) ^ scrambled(key.high + rule.layer));
  return hash < rule.threshold ? 0 : rule.scale;
}

#ifndef __OPENCL_VERSION__
}  // namespace residua::formula
#endif
