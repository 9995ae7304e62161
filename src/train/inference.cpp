#include "train/inference.h"

#include "base/error.h"
#include "graph/elements.h"
#include "graph/host_tensor.h"

namespace residua {

void require_finite(std::span<const float> outputs, Precision precision) {
  if (all_finite(outputs)) return;
  fail("the network's outputs are not finite: its weights have diverged, or overflow {}.",
       name_of(precision), Remedy("Train with a lower --lr."));
}

void for_each_output(Engine& engine, Pass pass, Index batches, const BatchSource& source,
                     const EventSink& sink, const OutputVisitor& visit) {
  const Index width = engine.network().output().elements();
  const auto on_step = [&](const StepOutcome& outcome) {
    const Batch& batch = *outcome.batch;
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      if (batch.weights[slot] > 0)
        require_finite(outcome.logits.subspan(slot * width, width), engine.spec().precision);
    }
    visit(outcome.step, batch, outcome.logits);
    sink(event::BatchScored{outcome.step + 1, outcome.seconds, batches});
  };
  // A calibration's visitor reads the statistics, which the next batch would overwrite.
  run_steps(engine, pass, {0, batches}, source, {}, on_step,
            {.may_overtake = [pass](Index /*step*/) { return pass == Pass::inference; }});
}

void for_each_readable(const BatchSharding& sharding, Index number, const Batch& batch,
                       const std::function<void(Index, Index)>& visit) {
  const Index first = sharding.positions(number).begin;
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    if (batch.weights[slot] > 0) visit(first + slot, slot);
  }
}

Batch feature_batch(const Network& part, Precision precision, Index images) {
  const Shape image = part.image();
  return Batch({images, image.h, image.w, image.c}, activation_type(precision));
}

void store_features(std::span<const float> features, Precision precision, std::uint8_t* into) {
  const DType type = activation_type(precision);
  for (Index i = 0; i < std::ssize(features); ++i) store_element(type, into, i, features[i]);
}

}  // namespace residua
