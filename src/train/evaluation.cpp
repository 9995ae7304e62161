#include "train/evaluation.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "train/loop.h"

namespace residua {
namespace {

using Logits = std::span<const float>;

void for_each_image(Engine& engine, Loader& loader,
                    const std::function<void(Index sample, Index label, Logits)>& visit) {
  const Index classes = engine.network().classes();
  const auto on_step = [&](const StepOutcome& outcome) {
    const Batch& batch = *outcome.batch;
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      if (batch.weights[slot] == 0) continue;
      const Logits logits = outcome.logits.subspan(slot * classes, classes);
      if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
        fail(
            "the network's outputs are not finite: its weights have diverged, or overflow {}. "
            "Train with a lower --lr.",
            name_of(engine.spec().precision));
      }
      visit(outcome.step * batch.shape.n + slot, batch.labels[slot], logits);
    }
  };
  run_steps(
      engine, Pass::inference, {0, loader.batches_per_epoch()},
      [&](Index step) -> const Batch& { return loader.load(step); }, {}, on_step);
}

double log_probability(Logits logits, Index label) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return logits[label] - largest - std::log(total);
}

/// 0 for the predicted class. A tie goes to the earlier class.
Index rank_of(Logits logits, Index label) {
  Index rank = 0;
  for (Index other = 0; other < std::ssize(logits); ++other) {
    if (logits[other] > logits[label] || (logits[other] == logits[label] && other < label)) ++rank;
  }
  return rank;
}

}  // namespace

Scores evaluate(Engine& engine, Loader& loader) {
  Scores scores;
  for_each_image(engine, loader, [&](Index /*sample*/, Index label, Logits logits) {
    const Index rank = rank_of(logits, label);
    ++scores.images;
    scores.loss -= log_probability(logits, label);
    scores.top1 += rank < 1 ? 1 : 0;
    scores.top5 += rank < 5 ? 1 : 0;
  });
  std::array sums{static_cast<double>(scores.images), static_cast<double>(loader.skipped().size()),
                  scores.loss, scores.top1, scores.top5};
  engine.runtime().backend().world().sum(sums);
  const auto [images, skipped, loss, top1, top5] = sums;
  loader.check_skipped_in_all(static_cast<Index>(skipped));
  return {static_cast<Index>(images), static_cast<Index>(skipped), loss / images, top1 / images,
          top5 / images};
}

std::vector<Prediction> predict_images(const Job& job, Engine& engine, const ImageSet& set,
                                       bool keep_logits) {
  Loader loader = job.make_loader(set, /*training=*/false);
  std::vector<Prediction> predictions;
  for_each_image(engine, loader, [&](Index sample, Index /*label*/, Logits logits) {
    const auto best = static_cast<int>(std::ranges::max_element(logits) - logits.begin());
    predictions.push_back(
        {set.name(sample), job.card.classes[best], best, std::exp(log_probability(logits, best)),
         keep_logits ? std::vector(logits.begin(), logits.end()) : std::vector<float>()});
  });
  return predictions;
}

}  // namespace residua
