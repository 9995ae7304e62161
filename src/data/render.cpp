#include "data/render.h"

#include <algorithm>
#include <cmath>

#include "data/image/jpeg.h"
#include "data/image/resample.h"
#include "graph/elements.h"

namespace residua {
namespace {

void paint(const Image& image, const Framing& framing, const Canvas& canvas) {
  require(image.type == canvas.type, "an image is decoded to the input's type");
  const auto [crop, transposed, rows, columns] = framing;
  const bool covers = rows.begin == 0 && rows.end == canvas.height && columns.begin == 0 &&
                      columns.end == canvas.width;
  if (covers && !transposed && image.channels == canvas.channels) {
    resample(image, crop, canvas);
    return;
  }
  const Image small =
      with_channels(oriented(resample(image, crop, framing.crop_height(), framing.crop_width()),
                             {.transpose = transposed}),
                    canvas.channels);
  if (!covers) std::ranges::fill(canvas.bytes(), 0);
  const Index left = std::max<Index>(columns.begin, 0);
  const Index count = std::min(columns.end, canvas.width) - left;
  if (count <= 0) return;
  for (Index y = std::max<Index>(rows.begin, 0); y < std::min(rows.end, canvas.height); ++y) {
    std::copy_n(small.at(y - rows.begin, left - columns.begin), count * canvas.pixel_bytes(),
                canvas.at(y, left));
  }
}

Framing framing_of(const Renderer& renderer, Index height, Index width, Orientation orientation,
                   Random& random) {
  return draw_framing(height, width, orientation, renderer.target,
                      renderer.augmentation.value_or(Augmentation{}), random);
}

void render_whole(const Renderer& renderer, const Image& image, Random& random,
                  const Canvas& canvas) {
  paint(image, framing_of(renderer, image.height, image.width, {}, random), canvas);
}

void render_jpeg(const Renderer& renderer, ByteView encoded, Random& random, const Canvas& canvas) {
  JpegReader jpeg(encoded, renderer.target.decoding);
  if (!renderer.augmentation || !jpeg.ordinary()) {
    render_whole(renderer, jpeg.decode(), random, canvas);
    return;
  }
  Framing framing = framing_of(renderer, jpeg.height(), jpeg.width(), jpeg.orientation(), random);
  const Image part = jpeg.decode_part(framing.crop, framing.crop_height(), framing.crop_width());
  paint(part, framing, canvas);
}

/// Tells whether training might decode an upright JPEG at a reduced scale.
bool may_be_reduced(const Renderer& renderer, const JpegReader& jpeg) {
  const Preprocessing& target = renderer.target;
  if (target.fit == Fit::pad || renderer.augmentation.value().rotation.quarter_turns)
    return std::max(jpeg.height(), jpeg.width()) >= 2 * std::min(target.height, target.width);
  return jpeg.height() >= 2 * target.height && jpeg.width() >= 2 * target.width;
}

}  // namespace

void Renderer::render(const StoredImage& stored, Random random, const Canvas& canvas) const {
  const Bytes* encoded = std::get_if<Bytes>(&stored);
  if (encoded != nullptr && encoding_of(*encoded) == Encoding::jpeg) {
    render_jpeg(*this, *encoded, random, canvas);
  } else if (encoded != nullptr) {
    render_whole(*this, decode_image(*encoded, target.decoding), random, canvas);
  } else {
    render_whole(*this, std::get<Image>(stored), random, canvas);
  }
  if (augmentation) distort(canvas, *augmentation, target.statistics, random);
}

std::optional<Image> Renderer::decoded_for_keeping(const Bytes& encoded, Index most_bytes) const {
  if (std::ssize(encoded) > 2 * most_bytes + 4096) return std::nullopt;
  if (encoding_of(encoded) == Encoding::jpeg) {
    const JpegReader jpeg(encoded, target.decoding);
    if (jpeg.height() * jpeg.width() > most_bytes ||
        (augmentation && (may_be_reduced(*this, jpeg) || !jpeg.orientation().upright()))) {
      return std::nullopt;
    }
  }
  Image image = decode_image(encoded, target.decoding);
  image.losses = {};  // The cache budgets for the pixels alone.
  return image;
}

std::optional<Crop> Renderer::crop_on_device(Index height, Index width, Random random) const {
  const Crop crop = framing_of(*this, height, width, {}, random).crop;
  if (!suits_device() || !device_resamples_alike(crop, target.height, target.width))
    return std::nullopt;
  return crop;
}

std::optional<EncodedImage> Renderer::for_device(const StoredImage& stored, Random random) const {
  const Bytes* encoded = std::get_if<Bytes>(&stored);
  if (!suits_device() || encoded == nullptr || encoding_of(*encoded) != Encoding::jpeg)
    return std::nullopt;
  const JpegReader jpeg(*encoded, target.decoding);
  if (!jpeg.ordinary() || jpeg.orientation().transpose || target.decoding.changes_pixels()) {
    return std::nullopt;
  }
  return EncodedImage{
      *encoded, jpeg.height(), jpeg.width(),
      framing_of(*this, jpeg.height(), jpeg.width(), jpeg.orientation(), random).crop};
}

Image viewable_image(const Batch& batch, Index slot) {
  require(std::ranges::count(batch.on_device, slot, &CropTask::slot) == 0,
          "an image to look at was rendered on the host");
  const Shape shape = batch.shape;
  const std::uint8_t* pixels = &batch.pixels[slot * batch.image_bytes()];
  Image image = blank_image(shape.h, shape.w, shape.c == 1 ? 1 : 3);
  for (Index pixel = 0; pixel < shape.area(); ++pixel) {
    for (Index c = 0; c < std::min(shape.c, image.channels); ++c) {
      const double level = load_element(batch.pixel_type, pixels, pixel * shape.c + c);
      image.pixels[pixel * image.channels + c] = static_cast<std::uint8_t>(std::lround(level));
    }
  }
  return image;
}

}  // namespace residua
