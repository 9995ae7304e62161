#pragma once

#include "base/stopwatch.h"
#include "telemetry/readings.h"

namespace residua {

/// Finds out who runs the processes that a GPU's driver lists.
class ProcessTable {
 public:
  /// Fills in what the kernel shows of each. The share of a core is that since the last call.
  void describe(std::vector<GpuReading>& gpus);

 private:
  void describe(ProcessReading& process, double seconds, std::map<Index, double>& ticks);
  [[nodiscard]] const std::string& user_name(unsigned id);

  Stopwatch since_read_;
  std::map<Index, double> ticks_;
  /// Asking may go over the network.
  std::map<unsigned, std::string> users_;
};

}  // namespace residua
