#include "train/head_start.h"

#include "base/binary.h"
#include "base/text.h"
#include "config/specs.h"
#include "graph/buffers.h"
#include "graph/cuts.h"
#include "train/inference.h"

namespace residua {
namespace {

/// More images would cost more time than the better start saves.
constexpr Index most_fitted_images = 8192;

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

void add_examples(HeadExamples& examples, const Objective& objective, const TargetOptions& options,
                  const Batch& batch, std::span<const float> features) {
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    if (batch.weights[slot] == 0) continue;
    const auto row = features.subspan(slot * examples.feature_count, examples.feature_count);
    examples.features.insert(examples.features.end(), row.begin(), row.end());
    for (auto* rows : {&examples.targets, &examples.weights})
      rows->resize(rows->size() + examples.outputs);
    objective.write_targets(truth_in(batch, slot), options,
                            std::span(examples.targets).last(examples.outputs),
                            std::span(examples.weights).last(examples.outputs));
  }
}

}  // namespace

std::optional<HeadStart> fit_new_head(const RunSetup& setup, const Network& network,
                                      FrozenFeatures* features) {
  World& world = *setup.world;
  const Network body = network.up_to(linear_head_of(network).value().features);
  Engine engine = setup.make_part(body, Pass::calibration);
  LoaderOptions options = setup.loader_options(/*training=*/true);
  options.augmentation = Augmentation{};
  options.sampling = Sampling::uniform;
  options.cache_bytes = 0;
  options.image_store = nullptr;
  // The training loader warns of the same damaged images.
  options.warn = [](const std::string& /*text*/) {};
  Loader loader(setup.data.train.value(), std::move(options));
  const Index batches =
      std::min(loader.batches_per_epoch(),
               divide_up(most_fitted_images, setup.settings.batch.size * world.size()));

  const TargetOptions targets = target_options_for_fit(setup);
  HeadExamples examples{body.output().elements(), network.classes()};
  std::vector<float> statistics(network.unfrozen_statistics_size());
  std::vector<double> sums(statistics.size());
  for_each_output(
      engine, Pass::calibration, batches,
      [&](Index number) -> const Batch& {
        return features != nullptr ? features->load(number, Sampling::uniform)
                                   : loader.load(number);
      },
      no_events,
      [&](Index number, const Batch& batch, std::span<const float> outputs) {
        add_examples(examples, setup.card.objective, targets, batch, outputs);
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
    const std::optional<FittedHead> head = fit_head(examples, setup.card.objective.loss());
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
