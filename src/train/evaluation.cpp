#include "train/evaluation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/binary.h"
#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

using Logits = std::span<const float>;

void for_each_image(Engine& engine, Loader& loader, const BatchSource& source,
                    const EventSink& sink,
                    const std::function<void(Index sample, Index label, Logits)>& visit) {
  const Index classes = engine.network().classes();
  const auto on_step = [&](const StepOutcome& outcome) {
    const Batch& batch = *outcome.batch;
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      if (batch.weights[slot] == 0) continue;
      const Logits logits = outcome.logits.subspan(slot * classes, classes);
      if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
        fail("the network's outputs are not finite: its weights have diverged, or overflow {}.",
             name_of(engine.spec().precision), Remedy("Train with a lower --lr."));
      }
      visit(outcome.step * batch.shape.n + slot, batch.labels[slot], logits);
    }
    sink(event::BatchScored{outcome.step + 1, outcome.seconds});
  };
  run_steps(
      engine, Pass::inference, {0, loader.batches_per_epoch()},
      [&](Index step) -> const Batch& { return source ? source(step) : loader.load(step); }, {},
      on_step);
}

/// Returns log(sum(exp(logits))). A logit minus this is the logarithm of its probability.
double log_normalizer(Logits logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

/// Returns the `count` likeliest classes. A tie goes to the earlier class.
std::vector<Guess> likeliest(Logits logits, Index count, const std::vector<std::string>& classes) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](int i) { return std::pair(-logits[i], i); });
  const double normalizer = log_normalizer(logits);
  std::vector<Guess> guesses;
  for (auto i = order.begin(); i != end; ++i)
    guesses.push_back({classes[*i], *i, std::exp(logits[*i] - normalizer)});
  return guesses;
}

}  // namespace

Scores evaluate(Engine& engine, Loader& loader, const EventSink& sink, Confusion* confusion,
                const BatchSource& source) {
  World& world = engine.world();
  Scores scores;
  std::vector<Index> pairs;
  Hits hits;
  for_each_image(engine, loader, source, sink, [&](Index /*sample*/, Index label, Logits logits) {
    hits.count(logits, label);
    ++scores.images;
    scores.loss += log_normalizer(logits) - logits[label];
    if (confusion != nullptr)
      pairs.insert(pairs.end(), {label, std::ranges::max_element(logits) - logits.begin()});
  });
  std::array sums{static_cast<double>(scores.images), static_cast<double>(loader.skipped().size()),
                  scores.loss, hits.top1, hits.top5};
  world.sum(sums);
  if (confusion != nullptr) {
    pairs = values_in<std::vector<Index>>(join(world.gather(std::string(bytes_in(pairs))), ""));
    for (std::size_t i = 0; i < pairs.size(); i += 2) ++confusion->counts[{pairs[i], pairs[i + 1]}];
  }
  const auto [images, skipped, loss, top1, top5] = sums;
  loader.check_skipped_in_all(static_cast<Index>(skipped));
  return {static_cast<Index>(images), static_cast<Index>(skipped), loss / images, top1 / images,
          top5 / images};
}

std::vector<Prediction> predict_images(const RunSetup& setup, Engine& engine, const ImageSet& set,
                                       bool keep_logits) {
  Loader loader(set, setup.loader_options(/*training=*/false));
  std::vector<Prediction> predictions;
  for_each_image(engine, loader, {}, setup.sink, [&](Index sample, Index /*label*/, Logits logits) {
    const std::vector<Guess> top =
        likeliest(logits, setup.settings.output.top_k, setup.card.classes);
    predictions.push_back(
        {set.name(sample), top[0].label, top[0].index, top[0].probability,
         keep_logits ? std::vector(logits.begin(), logits.end()) : std::vector<float>(), top});
  });
  return predictions;
}

}  // namespace residua
