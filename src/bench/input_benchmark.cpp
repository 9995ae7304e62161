#include "bench/input_benchmark.h"

#include <algorithm>

#include "base/machine.h"
#include "base/stopwatch.h"
#include "train/setup.h"

namespace residua {

InputOutcome time_input(const RunSetup& setup) {
  LoaderOptions options = setup.loader_options(/*training=*/true);
  options.decode_ahead = true;
  Loader loader(setup.data.train.value(), std::move(options));
  InputOutcome outcome{setup.summary(), setup.settings.loader.decoder, setup.settings.length.steps};
  const Index untimed = std::max<Index>(setup.settings.bench.untimed_steps, 1);
  Stopwatch clock;
  for (Index step = 0; step < untimed + outcome.steps; ++step) {
    if (step == untimed) clock.lap();
    const Batch& batch = loader.load(step);
    if (step >= untimed) outcome.images += std::ranges::count(batch.weights, 1.0F);
    outcome.seconds = clock.seconds();
    setup.sink(event::Progress{"loading batches", step + 1, untimed + outcome.steps});
  }
  outcome.skipped_images = std::ssize(loader.skipped());
  outcome.peak_resident_bytes = peak_resident_bytes();
  return outcome;
}

}  // namespace residua
