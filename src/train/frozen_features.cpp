#include "train/frozen_features.h"

#include "base/machine.h"
#include "engine/rank_figures.h"
#include "graph/cuts.h"
#include "train/inference.h"

namespace residua {
namespace {

/// Returns the node whose outputs the run should keep, if there is one and they fit in memory.
std::optional<int> cut_to_cache(const RunSetup& setup, Index total_steps) {
  const RunSettings& settings = setup.settings;
  const ImageSet& training = setup.data.train.value();
  const std::optional<int> cut = last_frozen_cut(*setup.network);
  const bool sees_all = total_steps >= training.size() / settings.batch.global_size;
  const std::optional<ImageSet>& validation = setup.data.validation;
  if (!cut || !sees_all || settings.augmentation.varies() || is_synthetic(training) ||
      (validation && is_synthetic(*validation)))
    return std::nullopt;
  const Index bytes = (training.size() + (validation ? validation->size() : 0)) *
                      setup.network->nodes()[*cut].shape.elements() *
                      size_of(activation_type(settings.device.precision));
  Backend& backend = setup.backend();
  const Index for_programs =
      backend.shares_host_memory()
          ? bytes_needed(backend, *setup.network,
                         setup.program_spec({Pass::training, Pass::inference}),
                         backend.available_bytes())
          : 0;
  const Index spare =
      available_memory_bytes() / std::ssize(setup.world->neighbours()) - for_programs;
  const Index budget = if_set(settings.loader.ram_cache).value_or(spare / 2);
  std::array objections{bytes > budget ? 1.0 : 0.0};
  setup.world->sum(objections);
  return objections[0] == 0 ? cut : std::nullopt;
}

}  // namespace

FrozenFeatures::FrozenFeatures(const RunSetup& setup, Engine& front, const Network& back,
                               bool training)
    : set_((training ? setup.data.train : setup.data.validation).value()),
      training_(training),
      sharding_(setup.sharding()),
      sampling_(setup.settings.data.sampling),
      seed_(static_cast<std::uint64_t>(setup.settings.seed)),
      ring_(Loader::ring_size, feature_batch(back, front.spec().precision, sharding_.batch_size)) {
  LoaderOptions options = setup.loader_options(training);
  options.in_order = true;
  options.cache_bytes = 0;
  Loader loader(set_, std::move(options));
  const Index batches = loader.batches_per_epoch();
  std::string own(ring_.front().pixels.size(), '\0');
  rows_.reserve(batches * sharding_.ranks * own.size());
  for_each_output(
      front, Pass::inference, batches, batches_of(loader), no_events,
      [&](Index number, const Batch& /*batch*/, std::span<const float> features) {
        store_features(features, front.spec().precision,
                       reinterpret_cast<std::uint8_t*>(own.data()));
        // The ranks' batches follow each other in the set.
        for (const std::string& part : setup.world->gather(own)) rows_ += part;
        setup.sink(event::Progress{"computing the frozen features", number + 1, batches});
      });
  skipped_ = skipped_by_any(*setup.world, loader.skipped());
  loader.check_skipped_in_all(std::ssize(skipped_));
}

const Batch& FrozenFeatures::load(Index number) {
  const Index per_epoch = sharding_.batches_per_epoch(set_.size(), training_);
  if (training_ && number / per_epoch != ordered_epoch_) {
    ordered_epoch_ = number / per_epoch;
    order_ = epoch_order(set_, sampling_, seed_, ordered_epoch_);
  }
  const Index first = sharding_.positions(number % per_epoch).begin;
  return batch_of(
      [&](Index slot) { return training_ ? order_[first + slot] % set_.size() : first + slot; });
}

const Batch& FrozenFeatures::batch_of(const std::function<Index(Index)>& image_at) {
  Batch& batch = ring_[loaded_++ % std::ssize(ring_)];
  const Index bytes = batch.image_bytes();
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    // A slot that pads the batch gets the last image, and a damaged image's row holds the features
    // of the image that the loader put in its place.
    const Index wanted = image_at(slot);
    const Index image = std::min(wanted, set_.size() - 1);
    const bool usable = wanted == image && !skipped_.contains(image);
    rows_.copy(reinterpret_cast<char*>(&batch.pixels[slot * bytes]), bytes, image * bytes);
    batch.weights[slot] = usable ? 1 : 0;
    batch.labels[slot] = usable ? set_.labels[image] : 0;
    batch.targets[slot] = set_.targets_of(image);
  }
  return batch;
}

FeatureCache::FeatureCache(const RunSetup& setup, Index total_steps)
    : setup_(setup),
      cut_(cut_to_cache(setup, total_steps)),
      stepped_part_(cut_ ? setup.network->after(*cut_) : *setup.network) {}

void FeatureCache::fill() {
  if (!cut_) return;
  const Network frozen = setup_.network->up_to(*cut_);
  Engine front = setup_.make_part(frozen, Pass::inference);
  training_ = std::make_unique<FrozenFeatures>(setup_, front, stepped_part_, /*training=*/true);
  if (setup_.data.validation)
    validation_ =
        std::make_unique<FrozenFeatures>(setup_, front, stepped_part_, /*training=*/false);
}

Index FeatureCache::bytes() const {
  return (training_ ? training_->bytes() : 0) + (validation_ ? validation_->bytes() : 0);
}

}  // namespace residua
