#include "train/head_start.h"

#include "base/binary.h"
#include "base/text.h"
#include "config/specs.h"
#include "data/split.h"
#include "graph/buffers.h"
#include "graph/cuts.h"
#include "train/inference.h"

namespace residua {
namespace {

/// The fit decomposes a matrix whose side is the lesser of its images and its features, and holds
/// several tables of images by outputs. These limits keep it to seconds and to about a gigabyte.
constexpr Index most_fitted_images = 8192;
constexpr Index longest_decomposed_side = 2048;
constexpr Index most_fitted_outputs = 2048;
constexpr Index most_fitted_features = 32768;

/// Returns `count` images in a random order. The first come again to fill the last batches, since
/// batch norm would see the padding.
std::vector<std::uint32_t> images_to_fit(const RunSetup& setup, Index count) {
  const std::vector<Index> order =
      shuffled_order(setup.data.train.value().size(), setup.settings.seed, 0);
  std::vector<std::uint32_t> images(
      round_up(count, setup.settings.batch.size * setup.world->size()));
  for (std::size_t i = 0; i < images.size(); ++i)
    images[i] = static_cast<std::uint32_t>(order[i % order.size()]);
  return images;
}

LoaderOptions loader_options_for_fit(const RunSetup& setup, const ImageSet& chosen) {
  LoaderOptions options = setup.loader_options(/*training=*/true);
  options.augmentation = Augmentation{};
  options.in_order = true;
  options.cache_bytes = 0;
  // The training loader meets the same damaged images, warns of them and holds them to the limit.
  options.warn = [](const std::string& /*text*/) {};
  options.max_bad_images = chosen.size();
  return options;
}

std::vector<float> from_all_ranks(World& world, const std::vector<float>& own) {
  return values_in<std::vector<float>>(join(world.gather(std::string(bytes_in(own))), ""));
}

/// The fit visits each image once, so it stands in for balanced sampling by weighing the classes.
TargetOptions target_options_for_fit(const RunSetup& setup) {
  TargetOptions options = setup.program_spec({Pass::training}).targets;
  if (setup.settings.data.sampling == Sampling::balanced && options.class_weights.empty() &&
      setup.card.objective.task == Task::classify)
    options.class_weights = class_weights_of("balanced", setup.data.train.value());
  return options;
}

float expected_drift(const RunSetup& setup) {
  const bool body_learns = std::ranges::any_of(
      setup.network->variables(),
      [](const Variable& variable) { return variable.learns() && !variable.in_head; });
  const Index steps = total_steps(setup.settings.length, setup.steps_per_epoch());
  return body_learns ? static_cast<float>(share_of_full_fine_tuning(steps)) : 0;
}

void add_example(HeadExamples& examples, const Objective& objective, const TargetOptions& options,
                 const MixedTruth& truth, std::span<const float> features) {
  examples.features.insert(examples.features.end(), features.begin(), features.end());
  for (auto* rows : {&examples.targets, &examples.weights})
    rows->resize(rows->size() + examples.outputs);
  objective.write_targets(truth, options, std::span(examples.targets).last(examples.outputs),
                          std::span(examples.weights).last(examples.outputs));
}

}  // namespace

bool has_fittable_head(const Network& network) {
  const std::optional<LinearHead> head = linear_head_of(network);
  return head && network.classes() <= most_fitted_outputs &&
         network.nodes()[head->features].shape.elements() <= most_fitted_features;
}

std::optional<HeadStart> fit_new_head(const RunSetup& setup, FeatureCache& cache) {
  World& world = *setup.world;
  const Network& network = cache.stepped_part();
  const Network body = network.up_to(linear_head_of(network).value().features);
  Engine engine = setup.make_part(body, Pass::calibration);
  const Index count =
      std::min(setup.data.train.value().size(), body.output().elements() > longest_decomposed_side
                                                    ? longest_decomposed_side
                                                    : most_fitted_images);
  const std::vector<std::uint32_t> images = images_to_fit(setup, count);
  const Index batches = setup.sharding().batches_per_epoch(std::ssize(images), /*training=*/false);
  const ImageSet chosen = subset_of(setup.data.train.value(), images);
  FrozenFeatures* const features = cache.of_split(/*training=*/true);
  std::optional<Loader> loader;
  if (features == nullptr) loader.emplace(chosen, loader_options_for_fit(setup, chosen));

  const TargetOptions targets = target_options_for_fit(setup);
  HeadExamples examples{body.output().elements(), network.classes()};
  std::vector<float> statistics(network.unfrozen_statistics_size());
  std::vector<double> sums(statistics.size());
  for_each_output(
      engine, Pass::calibration, batches,
      [&](Index number) -> const Batch& {
        if (loader) return loader->load(number);
        const Index first = setup.sharding().positions(number).begin;
        return features->batch_of([&](Index slot) { return images[first + slot]; });
      },
      no_events,
      [&](Index number, const Batch& batch, std::span<const float> outputs) {
        for_each_readable(setup.sharding(), number, batch, [&](Index position, Index slot) {
          // The images past `count` only fill the last batches.
          if (position >= count) return;
          add_example(examples, setup.card.objective, targets, truth_in(batch, slot),
                      outputs.subspan(slot * examples.feature_count, examples.feature_count));
        });
        if (!statistics.empty()) engine.read(buffer::statistics, 0, statistics);
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += statistics[i];
        setup.sink(event::Progress{"fitting the new head", number + 1, batches});
      });
  if (!sums.empty()) world.sum(sums);
  for (std::size_t i = 0; i < sums.size(); ++i)
    statistics[i] = static_cast<float>(sums[i] / static_cast<double>(batches * world.size()));
  for (auto* rows : {&examples.features, &examples.targets, &examples.weights})
    *rows = from_all_ranks(world, *rows);

  // One rank solves, because processors of different kinds would round differently.
  const std::vector<std::string> solved = unpack_strings(world.from_leader([&] {
    const std::optional<FittedHead> head =
        fit_head(examples, setup.card.objective.loss(), expected_drift(setup));
    return head ? pack_strings(
                      {std::string(bytes_in(head->weight)), std::string(bytes_in(head->bias))})
                : "";
  }));
  if (solved.empty()) return std::nullopt;
  return HeadStart{
      {values_in<std::vector<float>>(solved[0]), values_in<std::vector<float>>(solved[1])},
      std::move(statistics),
      std::ssize(examples.features) / examples.feature_count};
}

void apply_head_start(const HeadStart& start, Engine& engine) {
  const LinearHead layer = linear_head_of(engine.network()).value();
  const std::vector<Variable>& variables = engine.network().variables();
  engine.write(buffer::parameters, variables[layer.weight].offset, start.head.weight);
  engine.write(buffer::parameters, variables[layer.bias].offset, start.head.bias);
  if (!start.statistics.empty()) engine.write(buffer::statistics, 0, start.statistics);
}

}  // namespace residua
