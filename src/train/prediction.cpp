#include "train/prediction.h"

#include <algorithm>
#include <numeric>

#include "base/binary.h"
#include "base/error.h"
#include "data/image/npy.h"
#include "graph/cuts.h"
#include "train/inference.h"

namespace residua {
namespace {

/// NumPy pads such a header to 128 bytes. Ours is longer, and so shows whose file it is.
constexpr std::size_t embeddings_header_bytes = 192;

/// A tie goes to the earlier output.
std::vector<int> largest_outputs(std::span<const float> outputs, Index count) {
  std::vector<int> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](int i) { return std::pair(-outputs[i], i); });
  return {order.begin(), end};
}

Prediction prediction_of(const RunSetup& setup, std::string path, std::span<const float> outputs,
                         bool keep_logits) {
  const Task task = setup.card.objective.task;
  Prediction prediction;
  prediction.path = std::move(path);
  const std::vector<double> values = setup.card.objective.meaning_of(outputs);
  if (task != Task::classify) prediction.values = values;
  if (task == Task::regression) return prediction;
  if (keep_logits) prediction.logits.assign(outputs.begin(), outputs.end());
  const Index named = task == Task::classify ? setup.settings.output.top_k
                                             : std::ranges::count_if(values, predicts_label);
  for (const int i : largest_outputs(outputs, named))
    prediction.top.push_back({setup.card.classes[i], i, values[i]});
  prediction.index = largest_outputs(outputs, 1).front();
  prediction.label = setup.card.classes[prediction.index];
  prediction.probability = values[prediction.index];
  return prediction;
}

}  // namespace

std::vector<Prediction> predict_images(const RunSetup& setup, Engine& engine, const ImageSet& set,
                                       bool keep_logits) {
  Loader loader(set, setup.loader_options(/*training=*/false));
  const Index width = engine.network().classes();
  std::vector<Prediction> predictions;
  for_each_output(
      engine, Pass::inference, loader.batches_per_epoch(), batches_of(loader), setup.sink,
      [&](Index number, const Batch& batch, std::span<const float> outputs) {
        for_each_readable(setup.sharding(), number, batch, [&](Index image, Index slot) {
          predictions.push_back(prediction_of(setup, set.name(image),
                                              outputs.subspan(slot * width, width), keep_logits));
        });
      });
  return predictions;
}

NetworkTail::NetworkTail(const RunSetup& setup, int cut)
    : network_(setup.network->after(cut)),
      engine_(setup.make_part(network_, Pass::inference)),
      batch_(feature_batch(network_, engine_.spec().precision, engine_.spec().batch_size)) {}

std::span<const float> NetworkTail::outputs_for(std::span<const float> features) {
  store_features(features, engine_.spec().precision, batch_.pixels.data());
  engine_.feed(batch_);
  engine_.start(Pass::inference);
  const std::span<const float> outputs = engine_.results(Pass::inference).logits;
  require_finite(outputs, engine_.spec().precision);
  return outputs;
}

int embedding_cut(const Network& network) {
  const std::optional<LinearHead> head = linear_head_of(network);
  if (!head)
    fail_usage(for_option("embeddings"), "this model does not end in a linear layer.",
               Remedy("Leave it out."));
  return head->features;
}

Embedded embed_images(const RunSetup& setup) {
  const int cut = embedding_cut(*setup.network);
  const ImageSet& set = setup.data.validation.value();
  const Network body = setup.network->up_to(cut);
  Engine engine = setup.make_part(body, Pass::inference);
  NetworkTail tail(setup, cut);
  Loader loader = setup.make_loader(/*training=*/false);
  const Index classes = setup.network->classes();
  Embedded embedded{{}, body.output().elements()};
  embedded.features.reserve(set.size() * embedded.width);
  for_each_output(
      engine, Pass::inference, loader.batches_per_epoch(), batches_of(loader), setup.sink,
      [&](Index number, const Batch& batch, std::span<const float> features) {
        const std::span<const float> outputs = tail.outputs_for(features);
        for_each_readable(setup.sharding(), number, batch, [&](Index image, Index slot) {
          embedded.predictions.push_back(prediction_of(setup, set.name(image),
                                                       outputs.subspan(slot * classes, classes),
                                                       setup.settings.output.logits));
          const auto row = features.subspan(slot * embedded.width, embedded.width);
          embedded.features.insert(embedded.features.end(), row.begin(), row.end());
        });
      });
  return embedded;
}

std::string npy_header_for(const Embedded& embedded) {
  return NpyHeader{.kind = 'f',
                   .element_bytes = sizeof(float),
                   .shape = {std::ssize(embedded.predictions), embedded.width}}
      .encoded(embeddings_header_bytes);
}

bool is_embeddings_file(std::string_view start) {
  return start.starts_with(npy_signature) && start.find("'<f4'") != std::string_view::npos &&
         start.find('\n', npy_signature.size() + 4) == embeddings_header_bytes - 1;
}

}  // namespace residua
