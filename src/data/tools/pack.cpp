#include "data/tools/pack.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "data/formats/folders.h"
#include "data/formats/records.h"
#include "data/image/encode.h"
#include "data/image/resample.h"
#include "data/image/samples.h"
#include "data/sampler.h"
#include "data/survey.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

Image shrunk(const Image& image, Index side) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const double scale = static_cast<double>(side) / std::min(height, width);
  return resample(image, {{0, height}, {0, width}}, std::llround(height * scale),
                  std::llround(width * scale));
}

[[noreturn]] void refuse_to_change_bands() {
  fail_usage(
      "data pack can change only images that become grey or RGB, and keeps others as they are.",
      Remedy("Choose one or three bands with --bands. Or leave out --shrink, --bands, "
             "--intensity-range and --background, and let train choose."));
}

/// Returns the bytes to store for an image. Unless it is shrunk or otherwise changed, a file is
/// kept as it is if TensorFlow can read it or if encoding it again would lose bit depth or a band.
std::string packed_image(const StoredImage& stored, const PackOptions& options) {
  const Bytes* encoded = std::get_if<Bytes>(&stored);
  const Encoding encoding = encoded != nullptr ? encoding_of(*encoded) : Encoding::other;
  const DecodeOptions& decoding = options.decoding;
  const auto is_too_large = [&](const Image& image) {
    return options.shrink && std::min(image.height, image.width) > *options.shrink;
  };
  if ((encoding == Encoding::tiff || encoding == Encoding::npy) && !decoding.picks_bands()) {
    const Image band = decode_image(*encoded, first_band_only());
    const SampleLayout& layout = band.losses.layout;
    if (layout.has_pages || (!is_grey_or_rgb(layout.bands) && !layout.has_alpha)) {
      if (!is_too_large(band) && !decoding.changes_pixels()) return std::string(as_text(*encoded));
      refuse_to_change_bands();
    }
  }
  Image image = encoded != nullptr ? decode_image(*encoded, decoding)
                                   : adjusted(std::get<Image>(stored), decoding);
  const bool shrinks = is_too_large(image);
  const bool is_deep = image.losses.layout.is_deep();
  if (encoded != nullptr && !shrinks && !decoding.changes_pixels() &&
      (encoding == Encoding::jpeg || encoding == Encoding::png || is_deep ||
       image.losses.dropped_band > 0)) {
    return std::string(as_text(*encoded));
  }
  if (is_deep && decoding.ranges.empty()) {
    fail_usage(
        "--shrink, --bands and --background would cut images of more than eight bits down to "
        "eight.",
        Remedy("Say which values to keep with --intensity-range, such as 0,65535."));
  }
  if (shrinks) image = shrunk(image, *options.shrink);
  const bool lossy = encoding == Encoding::jpeg || encoding == Encoding::webp;
  return lossy && std::max(image.height, image.width) <= max_jpeg_side
             ? encode_jpeg(image, options.quality)
             : encode_png(image);
}

std::string packed_record(const ImageSet& set, Index sample, const PackOptions& options) {
  const StoredImage stored = set.read_labelled(sample);
  const std::string image =
      set.with_image_name(sample, [&] { return packed_image(stored, options); });
  const Encoding encoding = encoding_of(as_byte_view(image));
  const char* lossless = encoding == Encoding::png ? "PNG" : "TIFF";
  const Index label = set.labels[sample];
  return tfrecord::framed(encode_example({image, label + 1, set.classes[label]},
                                         encoding == Encoding::jpeg ? "JPEG" : lossless,
                                         fs::path(set.name(sample)).filename().string()));
}

Index shards_for(const ImageSet& set, const PackOptions& options) {
  if (options.shards) return std::min(*options.shards, set.size());
  const Index probes = std::min<Index>(set.size(), 32);
  Index bytes = 0;
  for (Index i = 0; i < probes; ++i) {
    std::ignore = data_error_from(
        [&] { bytes += std::ssize(packed_record(set, i * set.size() / probes, options)); });
  }
  return std::clamp<Index>(divide_up(bytes / probes * set.size(), Index{128} << 20), 1, set.size());
}

PackedSplit pack_split(const ImageSet& set, const std::string& name, const PackOptions& options,
                       Paths& written) {
  PackedSplit packed{name, shards_for(set, options)};
  // The training split is stored shuffled, because TensorFlow's readers shuffle only within a
  // buffer.
  const std::vector<Index> order =
      name == "train" ? shuffled_order(set.size(), 0, 0) : std::vector<Index>();
  const auto sample_at = [&](Index position) { return order.empty() ? position : order[position]; };
  DamageLog damage(set.size(), options.max_bad_images, options.notices.warn);
  ProgressCounter progress(options.notices, "packing " + name, set.size());
  const Index chunk = Index{16} * thread_count();
  std::vector<std::string> records(chunk);
  std::vector<std::optional<std::string>> errors(chunk);
  for (Index shard = 0; shard < packed.shards; ++shard) {
    const fs::path path =
        options.folder / fmt::format("{}-{:05}-of-{:05}", name, shard, packed.shards);
    AtomicFile file(path);
    const Range part = share_of(set.size(), shard, packed.shards);
    for (Index first = part.begin; first < part.end; first += chunk) {
      const Index count = std::min(chunk, part.end - first);
      parallel_parts(count, [&](Index i) {
        errors[i] = data_error_from(
            [&] { records[i] = packed_record(set, sample_at(first + i), options); });
      });
      for (Index i = 0; i < count; ++i) {
        if (errors[i]) {
          damage.note(sample_at(first + i), *errors[i]);
        } else {
          file.append(records[i]);
          packed.bytes += std::ssize(records[i]);
        }
      }
      progress.advance(count);
    }
    file.commit();
    written.push_back(path);
  }
  packed.skipped_images = std::ssize(damage.samples());
  packed.images = set.size() - packed.skipped_images;
  return packed;
}

void warn_of_ruin(const ImageSet& set, const PackOptions& options) {
  const DecodeOptions& decoding = options.decoding;
  // Unless an option changes them, such files are kept whole, with their depth and all their bands.
  if (!decoding.changes_pixels() && !options.shrink && storage_of(set, {}).needs_floats()) return;
  for (const std::string& text : audit_some_images(set, decoding).warnings(set.origin, decoding))
    options.notices.warn(text);
}

}  // namespace

std::vector<PackedSplit> pack_records(const Splits& splits, const PackOptions& options) {
  if (options.decoding.picks_bands() && !is_grey_or_rgb(std::ssize(options.decoding.bands)))
    refuse_to_change_bands();
  warn_of_ruin(splits.train ? *splits.train : splits.validation.value(), options);
  create_folder(options.folder, "out");
  for (const std::string& name : list_folder(options.folder).files) {
    if (is_record_file(name)) {
      fail_usage(for_option("out", options.folder.string()), "already holds records, such as {}.",
                 name, Remedy("Choose another folder."));
    }
  }
  check_writable(options.folder / "train-00000", "out");
  Paths written;
  std::vector<PackedSplit> packed;
  try {
    if (splits.train) packed.push_back(pack_split(*splits.train, "train", options, written));
    if (splits.validation) {
      packed.push_back(pack_split(*splits.validation, "validation", options, written));
    }
  } catch (...) {
    std::error_code ignored;
    for (const fs::path& path : written) fs::remove(path, ignored);
    throw;
  }
  return packed;
}

}  // namespace residua
