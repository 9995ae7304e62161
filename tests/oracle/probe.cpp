// Shows the oracle tests what the command line does not:
//   probe step MODEL WEIGHTS BATCH OUT   one training step's logits, loss and gradients
//   probe update CONFIG INPUTS OUT       the weights after updates with given gradients and rates
//   probe train CONFIG INPUTS OUT        the weights after steps on one batch
//   probe image FILE 0 OUT               an image as it is decoded
//   probe image FILE SIDE CROP FILTER OUT   as evaluation sees it
//   probe effect FILE NAME AMOUNT OUT    after one of the augmentations' effects
#include <algorithm>
#include <cstdio>

#include "backend/cpu/cpu_backend.h"
#include "config/config_file.h"
#include "data/augment/effects.h"
#include "data/render.h"
#include "engine/loop.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "models/catalog.h"
#include "train/setup.h"

namespace residua {
namespace {

Batch batch_in(const SafetensorsFile& inputs) {
  const std::vector<Index>& size = inputs.entries().at("pixels").dimensions;
  Batch batch({size[0], size[1], size[2], size[3]});
  std::ranges::transform(inputs.values("pixels"), batch.pixels.begin(),
                         [](float value) { return static_cast<std::uint8_t>(value); });
  std::ranges::transform(inputs.values("labels"), batch.labels.begin(),
                         [](float value) { return static_cast<std::int32_t>(value); });

  return batch;
}

Value tiny_network(Value x, int classes) {
  x = relu(batch_norm(conv(x, "conv1", {.channels = 6}), "bn1"));
  x = relu(conv(x, "conv2", {.channels = 5, .stride = 2, .bias = true}));
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

void probe_optimizer(const std::vector<std::string>& arguments) {
  const auto inputs = SafetensorsFile::read(arguments.at(2));
  RunSetup setup = set_up_run(read_config_file(arguments.at(1), Command::bench),
                              [](const Event&) {}, {tiny_network});
  Engine engine = setup.make_engine({Pass::training, Pass::update});
  Index step = 0;
  for (const float rate : inputs.values("rates")) {
    if (arguments[0] == "update") {
      import_trained(engine, inputs, fmt::format("{}.", step), buffer::gradients);
      engine.prepare_step(step, rate);
      engine.start(Pass::update);
    } else {
      const Batch batch = batch_in(inputs);
      run_steps(
          engine, Pass::training, {step, step + 1}, [&](Index) -> const Batch& { return batch; },
          {.peak_rate = rate}, [](const StepOutcome&) {});
    }
    ++step;
  }
  save_weights(engine, setup.card, arguments.back());
}

void probe_step(const std::vector<std::string>& arguments) {
  const auto weights = SafetensorsFile::read(arguments.at(2));
  const Batch batch = batch_in(SafetensorsFile::read(arguments.at(3)));
  const Network network(model_named(arguments.at(1)).architecture, batch.shape,
                        std::ssize(read_card(weights).classes));
  require(!misfit_of(weights, network), "the weights fit the model");
  const auto backend = make_cpu_backend();
  Engine engine(*backend, network, {{Pass::training}, Precision::fp32, batch.shape.n});
  load_weights(engine, weights);
  engine.feed(batch);
  engine.start(Pass::training);

  std::vector<NamedTensor> results = export_trained(engine, buffer::gradients);
  results.push_back({"loss", {}, {static_cast<float>(engine.results(Pass::training).loss(batch))}});
  const auto logits = engine.results(Pass::inference).logits;
  results.push_back({"logits", {batch.shape.n, network.classes()}, {logits.begin(), logits.end()}});
  write_safetensors(arguments.at(4), results, {});
}

void write_pixels(const std::string& path, const Image& image) {
  const std::vector<float> values = visit_samples(
      image, [](auto levels) { return std::vector<float>(levels.begin(), levels.end()); });
  write_safetensors(path, {{"pixels", {image.height, image.width, image.channels}, values}}, {});
}

Bytes bytes_at(const std::string& path) {
  return read_file(path, max_image_file_bytes, ErrorKind::data);
}

void probe_image(const std::vector<std::string>& arguments) {
  const Index side = std::stoi(arguments.at(2));
  Image image = with_channels(decode_image(bytes_at(arguments.at(1))), 3);
  if (side > 0) {
    const auto filter =
        arguments.at(4) == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear;
    image = blank_image(side, side, 3);
    Renderer{{side, side, 3, std::stod(arguments.at(3)), {}, filter}, {}}.render(
        bytes_at(arguments.at(1)), {0, Purpose::checking}, image.canvas());
  }
  write_pixels(arguments.back(), image);
}

/// Takes a file, its number of bands, and the values that are black and white.
void probe_bands(const std::vector<std::string>& arguments) {
  const DecodeOptions options{.ranges = {{std::stod(arguments.at(3)), std::stod(arguments.at(4))}},
                              .type = DType::f32,
                              .band_count = std::stoi(arguments.at(2))};
  write_pixels(arguments.back(), decode_image(bytes_at(arguments.at(1)), options));
}

void probe_effect(const std::vector<std::string>& arguments) {
  using namespace effect;
  const std::map<std::string, void (*)(const Canvas&, double)> effects{
      {"adjust_brightness", scale_brightness},
      {"adjust_contrast", scale_contrast},
      {"adjust_saturation", scale_saturation},
      {"adjust_sharpness", scale_sharpness},
      {"adjust_hue", turn_hue},
      {"solarize", solarize},
      {"posterize",
       [](const Canvas& canvas, double bits) { posterize(canvas, static_cast<int>(bits)); }},
      {"autocontrast", [](const Canvas& canvas, double) { autocontrast(canvas); }},
      {"equalize", [](const Canvas& canvas, double) { equalize(canvas); }}};
  Image image = decode_image(bytes_at(arguments.at(1)));
  effects.at(arguments.at(2))(image.canvas(), std::stod(arguments.at(3)));
  write_pixels(arguments.back(), image);
}

}  // namespace
}  // namespace residua

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words.at(0) == "step") residua::probe_step(words);
  if (words.at(0) == "update" || words.at(0) == "train") residua::probe_optimizer(words);
  if (words.at(0) == "image") residua::probe_image(words);
  if (words.at(0) == "bands") residua::probe_bands(words);
  if (words.at(0) == "effect") residua::probe_effect(words);
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fputs(error.what(), stderr);
  return 1;
}
