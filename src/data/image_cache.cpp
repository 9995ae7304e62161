#include "data/image_cache.h"

#include "data/image/samples.h"

namespace residua {
namespace {

constexpr Index small_set_bytes = Index{256} << 20;
/// An entry takes about this many bytes besides the image's own.
constexpr Index entry_overhead = 160;

}  // namespace

ImageCache::ImageCache(const ImageSet& set, const Renderer& renderer, std::optional<Index> budget)
    : set_(&set),
      renderer_(&renderer),
      decoded_bytes_each_(budget.value_or(small_set_bytes) / set.size() - entry_overhead),
      keeps_encoded_(budget > 0),
      room_(budget.value_or(small_set_bytes)) {
  constexpr Index smallest_worth_keeping = 256;
  if (keeps_encoded_ || decoded_bytes_each_ >= smallest_worth_keeping) kept_.resize(set.size());
}

SharedImage ImageCache::read(Index sample) {
  if (const std::scoped_lock lock(mutex_); !kept_.empty() && kept_[sample]) return kept_[sample];
  StoredImage stored = set_->read_labelled(sample);
  if (auto* pixels = std::get_if<Image>(&stored)) {
    *pixels = adjusted(std::move(*pixels), renderer_->target.decoding);
  }
  return std::make_shared<const StoredImage>(std::move(stored));
}

SharedImage ImageCache::keep(Index sample, SharedImage image) {
  const Bytes* encoded = std::get_if<Bytes>(image.get());
  if (encoded == nullptr || kept_.empty()) return image;
  if (const std::scoped_lock lock(mutex_); kept_[sample]) return kept_[sample];
  Index bytes = std::ssize(*encoded);
  if (auto decoded = renderer_->decoded_for_keeping(*encoded, decoded_bytes_each_)) {
    bytes = std::ssize(decoded->pixels);
    image = std::make_shared<const StoredImage>(std::move(*decoded));
    if (bytes > decoded_bytes_each_) return image;
  } else if (!keeps_encoded_) {
    return image;
  }
  if (room_.fetch_sub(bytes + entry_overhead) >= bytes + entry_overhead) {
    const std::scoped_lock lock(mutex_);
    kept_[sample] = image;
  }
  return image;
}

}  // namespace residua
