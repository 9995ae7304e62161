#pragma once

#include "data/loader.h"
#include "engine/loop.h"

namespace residua {

/// Is given a batch, its number, and a row of the network's outputs for each of its slots.
using OutputVisitor = std::function<void(Index number, const Batch&, std::span<const float>)>;

/// Runs a pass that does not train over the first `batches` of `source`. An output that is not
/// finite is an error.
void for_each_output(Engine& engine, Pass pass, Index batches, const BatchSource& source,
                     const EventSink& sink, const OutputVisitor& visit);

[[nodiscard]] inline BatchSource batches_of(Loader& loader) {
  return [&loader](Index number) -> const Batch& { return loader.load(number); };
}

/// Calls `visit(image, slot)` for each readable image in this rank's batch of that number.
void for_each_readable(const BatchSharding& sharding, Index number, const Batch& batch,
                       const std::function<void(Index, Index)>& visit);

/// Fails, with advice, if one of a network's outputs is not finite.
void require_finite(std::span<const float> outputs, Precision precision);

/// Returns a batch for the part of a network that follows a cut. Its pixels are the features there.
[[nodiscard]] Batch feature_batch(const Network& part, Precision precision, Index images);
/// Converts features to the activations' type.
void store_features(std::span<const float> features, Precision precision, std::uint8_t* into);

}  // namespace residua
