#include "train/saliency.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "data/image/encode.h"
#include "data/image/resample.h"
#include "data/render.h"
#include "graph/cuts.h"
#include "train/inference.h"
#include "train/prediction.h"

namespace residua {
namespace {

/// Keeps of a user's text what is safe, and short enough, in a file's name.
std::string file_name_part(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string part(text.substr(0, longest));
  std::ranges::replace_if(
      part, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return part;
}

/// An image without a label is explained by its likeliest one.
std::vector<int> outputs_to_explain(const Prediction& prediction, Task task) {
  std::vector<int> outputs;
  outputs.reserve(prediction.top.size());
  for (const Guess& guess : prediction.top) outputs.push_back(guess.index);
  for (int i = 0; task == Task::regression && i < std::ssize(prediction.values); ++i)
    outputs.push_back(i);
  if (outputs.empty()) outputs.push_back(prediction.index);
  return outputs;
}

/// Runs the tail on each place's features. The result has the order (image, output, place).
std::vector<float> maps_of(NetworkTail& tail, std::span<const float> features, Shape shape,
                           Index outputs) {
  const Index places = shape.area();
  std::vector<float> maps(shape.n * outputs * places);
  std::vector<float> at_place(shape.n * shape.c);
  for (Index place = 0; place < places; ++place) {
    for (Index n = 0; n < shape.n; ++n)
      std::copy_n(&features[(n * places + place) * shape.c], shape.c, &at_place[n * shape.c]);
    const std::span<const float> values = tail.outputs_for(at_place);
    for (Index i = 0; i < std::ssize(values); ++i) maps[i * places + place] = values[i];
  }
  return maps;
}

}  // namespace

Image overlay_map(const Image& image, std::span<const float> map, Index height, Index width) {
  const auto [lowest, highest] = std::ranges::minmax(map);
  Image levels = blank_image(height, width, 1);
  for (std::size_t i = 0; i < map.size() && highest > lowest; ++i)
    levels.pixels[i] =
        static_cast<std::uint8_t>(std::lround(255 * (map[i] - lowest) / (highest - lowest)));
  // A small input is enlarged, so that the picture can be looked at.
  constexpr Index least_side = 224;
  const Index zoom = divide_up(least_side, std::max(image.height, image.width));
  Image picture = with_channels(resized(image, zoom * image.height, zoom * image.width), 3);
  const Image heat = resized(levels, picture.height, picture.width);
  for (std::size_t i = 0; i < heat.pixels.size(); ++i) {
    const double level = heat.pixels[i] / 255.0;
    const std::array colour{std::min(2 * level, 1.0), std::max(2 * level - 1, 0.0),
                            std::max(0.4 - level, 0.0)};
    for (std::size_t c = 0; c < colour.size(); ++c) {
      std::uint8_t& value = picture.pixels[3 * i + c];
      value = static_cast<std::uint8_t>(std::lround(0.55 * value + 0.45 * 255 * colour[c]));
    }
  }
  return picture;
}

void prepare_saliency(const RunSetup& setup) {
  const std::vector<Node>& nodes = setup.network->nodes();
  const std::optional<int> pooling = last_pooling_of(*setup.network);
  if (!pooling) {
    fail_usage(
        for_option("saliency"),
        "this model does not average a last feature map, so it has no class activation maps.",
        Remedy("Leave it out."));
  }
  if (nodes[nodes[*pooling].inputs.front()].shape.area() == 1) {
    fail_usage(for_option("saliency"), "for images of {}, the last feature map has one pixel.",
               describe_image_shape(setup.network->image()), Remedy("Give a larger --image-size."));
  }
  create_folder(setup.settings.output.saliency, "saliency");
}

std::vector<std::vector<std::filesystem::path>> write_saliency_maps(
    const RunSetup& setup, const std::vector<Prediction>& predictions) {
  const Network& network = *setup.network;
  const int pooling = last_pooling_of(network).value();
  const Network body = network.up_to(network.nodes()[pooling].inputs.front());
  Engine engine = setup.make_part(body, Pass::inference);
  NetworkTail tail(setup, pooling);
  // The pictures need the pixels on the host, and the pass that predicted has warned of damage.
  LoaderOptions options = setup.loader_options(/*training=*/false);
  options.image_store = nullptr;
  options.warn = [](const std::string& /*text*/) {};
  const ImageSet& set = setup.data.validation.value();
  Loader loader(set, std::move(options));

  Shape shape = body.output();
  shape.n = setup.settings.batch.size;
  std::vector<std::vector<std::filesystem::path>> files(predictions.size());
  Index done = 0;
  const auto draw_batch = [&](Index number, const Batch& batch, std::span<const float> features) {
    const std::vector<float> maps = maps_of(tail, features, shape, network.classes());
    std::vector<Index> slots;
    for_each_readable(setup.sharding(), number, batch, [&](Index image, Index slot) {
      const Index row = done + std::ssize(slots);
      if (row >= std::ssize(predictions) || predictions[row].path != set.name(image))
        fail_data(in_file(set.origin), "changed while it was being read.", Remedy("Try again."));
      slots.push_back(slot);
    });
    parallel_parts(std::ssize(slots), [&](Index i) {
      const Prediction& prediction = predictions[done + i];
      const Image image = viewable_image(batch, slots[i]);
      for (const int output : outputs_to_explain(prediction, setup.card.objective.task)) {
        const auto map = std::span(maps).subspan(
            (slots[i] * network.classes() + output) * shape.area(), shape.area());
        const std::filesystem::path& file = files[done + i].emplace_back(
            std::filesystem::path(setup.settings.output.saliency) /
            fmt::format("{:06}-{}-{}-{}.saliency.png", done + i + 1,
                        file_name_part(std::filesystem::path(prediction.path).stem().string()),
                        output, file_name_part(setup.card.classes[output])));
        write_file_atomically(file, {encode_png(overlay_map(image, map, shape.h, shape.w))});
      }
    });
    done += std::ssize(slots);
  };
  for_each_output(engine, Pass::inference, loader.batches_per_epoch(), batches_of(loader),
                  no_events, draw_batch);
  return files;
}

}  // namespace residua
