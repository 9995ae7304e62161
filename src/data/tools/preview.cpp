#include "data/tools/preview.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/render.h"

namespace residua {

namespace {

/// A white frame of this many pixels lies round each image of a contact sheet.
constexpr Index gap = 4;

bool has_white_frame(const Image& image) {
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const Index to_edge = std::min({x, y, image.width - 1 - x, image.height - 1 - y});
      if (to_edge < gap && *image.at(y, x) != 255) return false;
    }
  }
  return true;
}

}  // namespace

bool is_contact_sheet(const InputFile& file) {
  // encode_png() writes no chunk but sRGB between the header and the pixels.
  const std::string start(as_text(file.read(0, 64)));
  if (start.find("sRGB") != 37 || start.find("IDAT") != 50) return false;
  bool framed = false;
  std::ignore = data_error_from(
      [&] { framed = has_white_frame(decode_image(file.read(0, max_image_file_bytes))); });
  return framed;
}

Image contact_sheet(const Batch& batch) {
  constexpr Index least_side = 96;
  const Shape shape = batch.shape;
  const Index zoom = divide_up(least_side, std::max(shape.h, shape.w));
  const auto columns = static_cast<Index>(std::ceil(std::sqrt(static_cast<double>(shape.n))));
  const Index cell_height = zoom * shape.h + gap;
  const Index cell_width = zoom * shape.w + gap;
  const Index height = divide_up(shape.n, columns) * cell_height + gap;
  const Index width = columns * cell_width + gap;
  if (height > max_image_pixels / width) {
    fail_usage("the picture would be {}x{} pixels, past the limit.", height, width,
               Remedy("Lower --batch-size."));
  }
  Image sheet = blank_image(height, width, shape.c == 1 ? 1 : 3);
  std::ranges::fill(sheet.pixels, 255);
  for (Index n = 0; n < shape.n; ++n) {
    if (batch.weights[n] == 0) continue;
    const Image image = viewable_image(batch, n);
    for (Index y = 0; y < zoom * shape.h; ++y) {
      for (Index x = 0; x < zoom * shape.w; ++x) {
        std::copy_n(image.at(y / zoom, x / zoom), image.channels,
                    sheet.canvas().at(gap + n / columns * cell_height + y,
                                      gap + n % columns * cell_width + x));
      }
    }
  }
  return sheet;
}

}  // namespace residua
