#include "train/evaluation.h"

#include "data/image/encode.h"
#include "data/image/resample.h"
#include "data/render.h"
#include "data/split.h"
#include "train/inference.h"
#include "train/leakage.h"

namespace residua {
namespace {

Bytes thumbnail_of(const Image& image) {
  constexpr Index longest_side = 128;
  constexpr int quality = 85;
  const Index side = std::max({image.height, image.width, longest_side});
  const std::string jpeg = encode_jpeg(resized(image, divide_up(image.height * longest_side, side),
                                               divide_up(image.width * longest_side, side)),
                                       quality);
  return {jpeg.begin(), jpeg.end()};
}

}  // namespace

Evaluation evaluate(const RunSetup& setup, Engine& engine, Loader& loader,
                    const BatchSource& source) {
  const ImageSet& set = setup.data.validation.value();
  const Objective& objective = setup.card.objective;
  const Index width = engine.network().classes();
  ScoreSheet sheet(objective.task, setup.card.classes, set.size());
  for_each_output(
      engine, Pass::inference, loader.batches_per_epoch(),
      [&](Index number) -> const Batch& { return source ? source(number) : loader.load(number); },
      setup.sink,
      [&](Index number, const Batch& batch, std::span<const float> outputs) {
        for_each_readable(setup.sharding(), number, batch, [&](Index image, Index slot) {
          const std::span<const float> row = outputs.subspan(slot * width, width);
          const Truth truth = truth_in(batch, slot).own;
          sheet.add(image, objective.in_own_units(row), truth, objective.loss_of(row, truth));
        });
      });
  if (setup.world->size() > 1) sheet.merge(setup.world->gather(sheet.packed()));
  const Index skipped = set.size() - sheet.size();
  loader.check_skipped_in_all(skipped);
  Assessment assessment = assess(sheet);
  assessment.scores.skipped_images = skipped;
  return {std::move(sheet), std::move(assessment)};
}

void illustrate_mistakes(const RunSetup& setup, Assessment& assessment) {
  const ImageSet& set = setup.data.validation.value();
  if (is_synthetic(set) || assessment.mistakes.empty()) return;
  std::vector<std::uint32_t> images;
  for (auto& mistake : assessment.mistakes) {
    mistake.path = set.name(mistake.sample);
    images.push_back(static_cast<std::uint32_t>(mistake.sample));
  }
  const ImageSet mistaken = subset_of(set, images);
  const BatchSharding all_at_once{.batch_size = mistaken.size()};
  // An image that has gone since it was scored only costs its picture.
  std::ignore = data_error_from([&] {
    Loader loader(mistaken, {.preprocessing = setup.card.preprocessing,
                             .sharding = all_at_once,
                             .max_bad_images = mistaken.size(),
                             .cache_bytes = 0});
    const Batch& batch = loader.load(0);
    for_each_readable(all_at_once, 0, batch, [&](Index image, Index slot) {
      assessment.mistakes[image].thumbnail = thumbnail_of(viewable_image(batch, slot));
    });
  });
}

Evaluation evaluate_in_full(RunSetup& setup) {
  const LeakWatch leaks(setup);
  Engine engine = setup.make_engine({Pass::inference});
  Loader loader = setup.make_loader(/*training=*/false);
  Evaluation evaluation = evaluate(setup, engine, loader);
  leaks.report();
  setup.world->on_leader([&] {
    add_intervals(evaluation.assessment, evaluation.sheet, setup.data.validation.value().groups);
    illustrate_mistakes(setup, evaluation.assessment);
  });
  return evaluation;
}

}  // namespace residua
