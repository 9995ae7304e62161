// The rehearsal runs the real CUDA module with no GPU. This folder stands in for the CUDA runtime,
// NCCL, nvJPEG and cuSOLVER, and for the few calls of cuDNN that need a device. It is for tests
// only, and its times mean nothing.
//
// Tests steer it through these variables, each with the prefix REHEARSAL_:
//
//   CHIP=80              The chip, by default 90.
//   GPUS=3               The number of GPUs, by default 2.
//   DRIVER=12040         The driver's CUDA version, by default the module's.
//   MEMORY_MIB=2000      The GPU's memory, by default the chip's.
//   CODE_MIB=4           What each of cuDNN's plans takes of it for good, once it has run.
//   FAIL_ALLOCATION=7    That call of cudaMalloc runs out of memory.
//   REFUSE_CAPTURE=1     cuDNN makes a call that a capture forbids.
//   FAIL_FUSIONS=1       cuDNN has an internal error over every graph of several operations.
//   WRONG_GRADIENTS=1    cuDNN's data gradients are 5% too large.
//   NCCL_FAULT=9         That collective never ends, and NCCL reports a lost peer.
//   SLOW_DECODER=1       The GPU runs out of work while nvJPEG decodes.
//   ROUGH_DECODER=1      nvJPEG's pixels differ from libjpeg's.
//   FAIL_DECODING=2      That batch of nvJPEG's runs out of memory, as does all preallocation.
//   SIGNAL_AT_LAUNCH=5   The process gets SIGUSR1 as it launches a graph for that time.
//   DROP_WAIT=4660       The cudaStreamWaitEvent that is called from there does nothing.
//   TRACE=PATH           It writes what it does to PATH.PID, a line for each event.
#pragma once

#include <optional>
#include <string>

#include "base/index.h"

namespace rehearsal {

using residua::Index;

[[nodiscard]] std::optional<Index> control(const std::string& name);

void trace(const std::string& line);

/// Ends the process over something that a real GPU would not report, but get wrong or hang on.
[[noreturn]] void refuse(const std::string& misuse);

inline void demand(bool holds, const char* rule) {
  if (!holds) refuse(rule);
}

}  // namespace rehearsal
