#include "data/batch_builder.h"

#include <algorithm>

namespace residua {
namespace {

bool mixes(const Renderer& renderer) {
  return renderer.augmentation && renderer.augmentation->mixes();
}

}  // namespace

BatchBuilder::BatchBuilder(const Source& source, Index batch_size)
    : source_(source),
      batch_(source.renderer->target.batch_shape(batch_size),
             source.renderer->target.decoding.type),
      piece_size_(mixes(*source.renderer) ? 2 : 1),
      edge_partners_(mixes(*source.renderer) ? 2 * batch_.image_bytes() : 0) {
  // Rendering one small image takes less time than handing it to a thread.
  if (batch_.shape.h * batch_.shape.w <= Index{64} * 64) piece_size_ = 8;
}

void BatchBuilder::plan(Index epoch, Range positions, const std::vector<Index>& order) {
  epoch_ = epoch;
  const Range paired = mixes(*source_.renderer)
                           ? Range{positions.begin / 2 * 2, round_up(positions.end, 2)}
                           : positions;
  first_slot_item_ = positions.begin - paired.begin;
  first_position_ = paired.begin;
  items_.assign(paired.size(), {});
  for (Index at = paired.begin; at < std::min(paired.end, source_.set->size()); ++at) {
    Item& item = items_[at - paired.begin];
    item.visit = order.empty() ? at : order[at];
    item.sample = item.visit % source_.set->size();
  }
}

void BatchBuilder::read(Index piece) {
  constexpr Index max_held_bytes = Index{4} << 20;
  for (Index i = items_of(piece).begin; i < items_of(piece).end; ++i) {
    Item& item = items_[i];
    if (!item.usable()) continue;
    item.error = data_error_from([&] { item.stored = source_.cache->read(item.sample); });
    // A large file is dropped and read again when it is rendered. Until then it waits in the page
    // cache, which the kernel can reclaim when memory is short.
    const Bytes* encoded = std::get_if<Bytes>(item.stored.get());
    if (encoded != nullptr && std::ssize(*encoded) > max_held_bytes) item.stored.reset();
  }
}

void BatchBuilder::render(Index piece) {
  const Range items = items_of(piece);
  for (Index i = items.begin; i < items.end; ++i) render_item(i, is_hosts_share(i));
  for (Index i = items.begin; mixes(*source_.renderer) && i < items.end; i += 2) {
    if (!items_[i].usable() || !items_[i + 1].usable()) continue;
    items_[i].partner_share = items_[i + 1].partner_share =
        mix_pair(canvas_of(i), canvas_of(i + 1), *source_.renderer->augmentation,
                 Random(source_.seed, Purpose::mixing, epoch_, items_[i].visit));
  }
}

std::vector<BatchBuilder::Damage> BatchBuilder::finish() {
  std::vector<Damage> damage;
  const ImageSet& set = *source_.set;
  std::vector<ResidentImages::Arrival> arrivals;
  batch_.on_device.clear();
  for (Index slot = 0; slot < batch_.shape.n; ++slot) {
    const Index i = first_slot_item_ + slot;
    Item& item = items_[i];
    if (item.error) damage.push_back({item.sample, *item.error});
    batch_.weights[slot] = item.usable() ? 1 : 0;
    batch_.labels[slot] = item.usable() ? set.labels[item.sample] : 0;
    batch_.targets[slot] = item.usable() ? set.targets_of(item.sample) : std::span<const double>();
    batch_.partners[slot] = {};
    if (item.partner_share > 0) {
      const Index partner = items_[i ^ 1].sample;
      batch_.partners[slot] = {set.labels[partner], item.partner_share, set.targets_of(partner)};
    }
    if (item.task) batch_.on_device.push_back(*item.task);
    if (item.arrival) arrivals.push_back({item.sample, std::move(item.arrival)});
    item.stored.reset();
  }
  if (source_.resident != nullptr) {
    source_.resident->admit(std::move(arrivals));
    batch_.store = &source_.resident->store();
  }
  fill_unused_slots();
  return damage;
}

Range BatchBuilder::items_of(Index piece) const {
  return {piece * piece_size_, std::min((piece + 1) * piece_size_, std::ssize(items_))};
}

Canvas BatchBuilder::canvas_of(Index item) {
  const Index slot = item - first_slot_item_;
  const Index bytes = batch_.image_bytes();
  const bool inside = slot >= 0 && slot < batch_.shape.n;
  return {batch_.shape.h, batch_.shape.w, batch_.shape.c,
          inside ? &batch_.pixels[slot * bytes] : &edge_partners_[item % 2 * bytes],
          batch_.pixel_type};
}

// The two decoders give slightly different pixels, so the share must not follow their pace, or a
// resumed run would differ. A position is the same at any number of threads or ranks, and gives the
// device batches of one size. In scoring, no image's result may depend on its position.
bool BatchBuilder::is_hosts_share(Index item) const {
  constexpr Index images_per_host_image = 4;
  return source_.decoder == nullptr ||
         (source_.renderer->augmentation && (first_position_ + item) % images_per_host_image == 0);
}

void BatchBuilder::render_item(Index item, bool on_host) {
  Item& work = items_[item];
  if (!work.usable()) return;
  work.for_device.reset();
  const Random random(source_.seed, Purpose::augmentation, epoch_, work.visit);
  work.task = task_for(item, random);
  if (work.task) return;
  work.error = data_error_from([&] {
    if (!work.stored) work.stored = source_.cache->read(work.sample);
    source_.set->with_image_name(work.sample, [&] {
      work.stored = source_.cache->keep(work.sample, work.stored);
      if (!on_host) work.for_device = source_.renderer->for_device(*work.stored, random);
      if (work.for_device) return;
      if (source_.resident != nullptr) offer_to_device(work, random);
      source_.renderer->render(*work.stored, random, canvas_of(item));
    });
  });
  if (!work.for_device) work.stored.reset();
}

std::optional<CropTask> BatchBuilder::task_for(Index item, const Random& random) const {
  if (source_.resident == nullptr) return std::nullopt;
  const std::optional<DeviceImage> image = source_.resident->find(items_[item].sample);
  if (!image) return std::nullopt;
  const auto crop = source_.renderer->crop_on_device(image->height, image->width, random);
  if (!crop) return std::nullopt;
  return CropTask{*image, *crop, item - first_slot_item_};
}

// Beside a device's decoder, only images that the host has decoded anyway are kept. Keeping another
// would take it from that decoder in later epochs, but not in a run that was resumed there.
void BatchBuilder::offer_to_device(Item& item, const Random& random) const {
  const Renderer& renderer = *source_.renderer;
  const Bytes* encoded = std::get_if<Bytes>(item.stored.get());
  if (encoded != nullptr && source_.decoder == nullptr) {
    if (auto decoded = renderer.decoded_for_keeping(*encoded, source_.resident->decoding_limit()))
      item.stored = std::make_shared<const StoredImage>(std::move(*decoded));
  }
  if (!source_.resident->wants(*item.stored)) return;
  const auto& image = std::get<Image>(*item.stored);
  if (renderer.crop_on_device(image.height, image.width, random)) item.arrival = item.stored;
}

void BatchBuilder::decode_on_device() {
  std::vector<EncodedImage> images;
  std::vector<Index> their_items;
  for (Index i = 0; i < std::ssize(items_); ++i) {
    if (const auto& image = items_[i].for_device) {
      images.emplace_back(*image).result = canvas_of(i).pixels;
      their_items.push_back(i);
    }
  }
  source_.decoder->decode(images);
  decoder_lacked_memory_ = std::ranges::any_of(images, &EncodedImage::lacked_memory);
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (!images[i].decoded) render_item(their_items[i], /*on_host=*/true);
  }
}

// Batch norm sees unused slots too, so they get a real image rather than stale bytes.
void BatchBuilder::fill_unused_slots() {
  const Index bytes = batch_.image_bytes();
  const Index real = std::ranges::find(batch_.weights, 1.0F) - batch_.weights.begin();
  for (Index slot = 0; slot < batch_.shape.n; ++slot) {
    if (batch_.weights[slot] > 0) continue;
    if (real == batch_.shape.n) {
      visit_samples(canvas_of(first_slot_item_ + slot),
                    [](auto levels) { std::ranges::fill(levels, 128); });
    } else if (const std::optional<CropTask>& task = items_[first_slot_item_ + real].task) {
      batch_.on_device.emplace_back(*task).slot = slot;
    } else {
      std::copy_n(&batch_.pixels[real * bytes], bytes, &batch_.pixels[slot * bytes]);
    }
  }
}

}  // namespace residua
