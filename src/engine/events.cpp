#include "engine/events.h"

namespace residua {

void Hits::count(std::span<const float> logits, Index label) {
  Index before = 0;
  for (Index other = 0; other < label; ++other) before += logits[other] >= logits[label] ? 1 : 0;
  for (Index other = label + 1; other < std::ssize(logits); ++other)
    before += logits[other] > logits[label] ? 1 : 0;
  top1 += before < 1 ? 1 : 0;
  top5 += before < 5 ? 1 : 0;
}

void Hits::count(std::span<const float> logits, const Batch& batch) {
  const Index classes = std::ssize(logits) / batch.shape.n;
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    if (batch.weights[slot] > 0) count(logits.subspan(slot * classes, classes), batch.labels[slot]);
  }
}

Hits hits_in(const Scores& scores) {
  // With five classes or fewer, every answer is among the first five.
  return {scores.metrics.at(Metric::top1),
          scores.metrics.contains(Metric::top5) ? scores.metrics.at(Metric::top5) : 1};
}

Warn warnings_to(const EventSink& sink) {
  return [sink](const std::string& text) { sink(event::Warning{text}); };
}

Notices notices_to(const EventSink& sink) {
  return {warnings_to(sink), [sink](std::string_view work, Index done, Index total) {
            sink(event::Progress{std::string(work), done, total});
          }};
}

}  // namespace residua
