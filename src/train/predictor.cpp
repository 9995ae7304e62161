#include "train/predictor.h"

#include <bit>
#include <cmath>

#include "comm/launch_environment.h"
#include "config/defaults.h"
#include "train/inference.h"
#include "train/prediction.h"

namespace residua {

struct Predictor::Compiled {
  Compiled(RunSetup made, bool without_head)
      : setup(std::move(made)),
        body(without_head ? std::optional(setup.network->up_to(embedding_cut(*setup.network)))
                          : std::nullopt),
        engine(body ? setup.make_part(*body, Pass::inference)
                    : setup.make_engine({Pass::inference})) {
    setup.weights.reset();
  }

  RunSetup setup;
  std::optional<Network> body;
  Engine engine;
};

Predictor::Predictor(const Request& request, EventSink sink, Architecture architecture)
    : sink_(std::move(sink)),
      architecture_(std::move(architecture)),
      loaded_(set_up_run(request, [this](const Event& happened) { sink_(happened); },
                         {.architecture = architecture_, .local_rank = find_local_place().rank})) {
  // Making it has shown that the device can decode. Each engine gets one for its own batch size.
  loaded_.decoder.reset();
}

Predictor::~Predictor() = default;

SetupInputs Predictor::inputs() const {
  return {.architecture = architecture_,
          .weights = loaded_.weights,
          .local_rank = find_local_place().rank};
}

Predictor::Compiled& Predictor::compiled_for(Index batch_size, bool without_head) {
  const auto found = std::ranges::find_if(compiled_, [&](const Compiled& each) {
    return each.setup.settings.batch.size == batch_size && each.body.has_value() == without_head;
  });
  if (found != compiled_.end()) {
    compiled_.splice(compiled_.begin(), compiled_, found);
    return compiled_.front();
  }
  // Each holds a copy of the weights.
  constexpr std::size_t most_kept = 4;
  if (compiled_.size() == most_kept) compiled_.pop_back();
  Request request = loaded_.request;
  request.erase("global-batch-size");
  request.set("batch-size", batch_size);
  RunSetup setup = set_up_run(request, loaded_.sink, inputs());
  pool_.apply();
  return compiled_.emplace_front(std::move(setup), without_head);
}

ImageRows Predictor::rows_of(RowKind kind, const Request& request, SetupInputs images,
                             const EventSink& sink) {
  sink_ = sink;
  pool_.apply();
  loaded_.backend().enter_from_this_thread();
  const ImageSet set = open_images_to_predict(loaded_, request, std::move(images));
  const auto enough = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(set.size())));
  Compiled& compiled =
      compiled_for(std::min(enough, loaded_.settings.batch.size), kind == RowKind::embeddings);
  const RunSetup& setup = compiled.setup;

  LoaderOptions options = setup.loader_options(/*training=*/false);
  options.max_bad_images = if_set(settings_of(request).loader.max_bad_images).value_or(0);
  // Each image is seen once, so keeping it would only cost memory.
  options.cache_bytes = 0;
  options.image_store = {};
  Loader loader(set, std::move(options));
  const Index width = compiled.engine.network().output().elements();
  ImageRows rows{{}, width, std::vector<float>(set.size() * width, NAN)};
  for (Index image = 0; image < set.size(); ++image) rows.names.push_back(set.name(image));
  for_each_output(compiled.engine, Pass::inference, loader.batches_per_epoch(), batches_of(loader),
                  sink, [&](Index number, const Batch& batch, std::span<const float> outputs) {
                    for_each_readable(
                        setup.sharding(), number, batch, [&](Index image, Index slot) {
                          const std::span<const float> own = outputs.subspan(slot * width, width);
                          const auto row = rows.values.begin() + image * width;
                          if (kind == RowKind::values) {
                            std::ranges::copy(setup.card.objective.meaning_of(own), row);
                          } else {
                            std::ranges::copy(own, row);
                          }
                        });
                  });
  return rows;
}

}  // namespace residua
