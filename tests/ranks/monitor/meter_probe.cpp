// Prints what a Meter and read_health() find for the GPU with a given UUID. The tests need this
// program because no back end can run on a stand-in's GPU.
#include <iostream>

#include "base/json.h"
#include "telemetry/health.h"
#include "telemetry/meter.h"

int main(int count, char** arguments) try {
  using namespace residua;
  Meter meter(count > 1 ? arguments[1] : "");
  meter.start();
  const Consumption used = meter.stop();
  std::cout << Json{{"index", or_null(meter.gpu_index())},
                    {"settings", meter.settings()},
                    {"source", used.source},
                    {"health", read_health(count > 1 ? arguments[1] : "")},
                    {"joules", or_null(used.joules)},
                    {"peak_celsius", or_null(used.peak_celsius)},
                    {"throttling", or_null(used.throttling)}};
  return 0;
} catch (const std::exception&) {
  return 1;
}
