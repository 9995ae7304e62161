// Shows the oracle tests what the command line does not:
//   probe step MODEL WEIGHTS BATCH OUT   one training step's logits, loss and gradients
//   probe image FILE SIDE OUT            an image as evaluation sees it; SIDE 0 keeps its size
#include <algorithm>
#include <cstdio>

#include "backend/cpu/cpu_backend.h"
#include "data/image/decode.h"
#include "graph/buffers.h"
#include "models/catalog.h"
#include "train/weights.h"

namespace residua {
namespace {

void probe_step(const std::vector<std::string>& arguments) {
  const auto weights = SafetensorsFile::read(arguments.at(2));
  const auto inputs = SafetensorsFile::read(arguments.at(3));
  const std::vector<Index>& size = inputs.entries().at("pixels").dimensions;
  Batch batch({size[0], size[1], size[2], size[3]});
  std::ranges::transform(inputs.values("pixels"), batch.pixels.begin(),
                         [](float value) { return static_cast<std::uint8_t>(value); });
  std::ranges::transform(inputs.values("labels"), batch.labels.begin(),
                         [](float value) { return static_cast<std::int32_t>(value); });

  const Network network(model_named(arguments.at(1)).architecture, batch.shape,
                        std::ssize(read_card(weights).classes));
  check_weights_fit(weights, network, arguments.at(1));
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training}, Precision::fp32, batch.shape.n});
  load_weights(engine, weights);
  engine.feed(batch);
  engine.start(Pass::training);

  std::vector<NamedTensor> results = export_trained(engine, buffer::gradients);
  results.push_back({"loss", {}, {static_cast<float>(engine.loss(batch))}});
  const auto logits = engine.logits();
  results.push_back({"logits", {batch.shape.n, network.classes()}, {logits.begin(), logits.end()}});
  write_safetensors(arguments.at(4), results, {});
}

void probe_image(const std::vector<std::string>& arguments) {
  Image image = with_channels(read_image(arguments.at(1)), 3);
  if (const Index side = std::stoi(arguments.at(2)); side > 0) {
    image = transform(image, {side, side, 3, 0.875, {}}, Augment::none, {0, Purpose::checking});
  }
  write_safetensors(
      arguments.at(3),
      {{"pixels", {image.height, image.width, 3}, {image.pixels.begin(), image.pixels.end()}}}, {});
}

}  // namespace
}  // namespace residua

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  (words.at(0) == "step" ? residua::probe_step : residua::probe_image)(words);
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fputs(error.what(), stderr);
  return 1;
}
