#include "data/fingerprint.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/parallel.h"
#include "data/synthetic.h"

namespace residua {
namespace {

/// Checkpoints hold fingerprints, so the samples must stay the same in every release.
constexpr Index max_fingerprint_samples = 64;

Index sampled_image(const ImageSet& set, const Fingerprint& fingerprint, Index sample) {
  return sample * set.size() / std::ssize(fingerprint);
}

std::uint32_t checksum_if_intact(const StoredImage& stored) {
  if (const auto* encoded = std::get_if<Bytes>(&stored))
    std::ignore = decode_image(*encoded, first_band_only());
  return checksum_of(stored);
}

}  // namespace

std::uint32_t checksum_of(const StoredImage& stored) {
  const auto* image = std::get_if<Image>(&stored);
  return crc32c(as_text(image != nullptr ? image->pixels : std::get<Bytes>(stored)));
}

Fingerprint fingerprint_of(const ImageSet& set) {
  Fingerprint fingerprint(is_synthetic(set) ? 0 : std::min(set.size(), max_fingerprint_samples));
  parallel_parts(std::ssize(fingerprint), [&](Index i) {
    std::ignore = data_error_from(
        [&] { fingerprint[i] = checksum_if_intact(set.read(sampled_image(set, fingerprint, i))); });
  });
  return fingerprint;
}

Index count_changed(const Fingerprint& first, const Fingerprint& second) {
  Index changed = 0;
  for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i)
    changed += first[i] && second[i] && first[i] != second[i] ? 1 : 0;
  return changed;
}

Index estimate_lost_images(const ImageSet& set, const Fingerprint& earlier) {
  Index lost = 0;
  for (Index i = 0; i < std::ssize(earlier); ++i) {
    if (!earlier[i]) continue;
    // Bytes with the earlier checksum need no decoding.
    const auto read_again = [&] {
      const StoredImage stored = set.read(sampled_image(set, earlier, i));
      const Bytes* encoded = std::get_if<Bytes>(&stored);
      if (encoded != nullptr && crc32c(as_text(*encoded)) != earlier[i])
        std::ignore = decode_image(*encoded, first_band_only());
    };
    lost += data_error_from(read_again) ? 1 : 0;
  }
  return lost > 1 ? lost * set.size() / std::ssize(earlier) : 0;
}

}  // namespace residua
