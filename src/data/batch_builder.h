#pragma once

#include "data/resident_images.h"

namespace residua {

/// Builds one batch at a time, in pieces that different threads may work on. Call plan(), then
/// render() for each piece, then decode_on_device() if there is a decoder, and then finish().
class BatchBuilder {
 public:
  /// All builders of a loader share these.
  struct Source {
    const ImageSet* set;
    const Renderer* renderer;
    ImageCache* cache;
    std::uint64_t seed;
    /// This is null if the host decodes everything.
    DeviceDecoder* decoder;
    /// This is null if no images are kept on a device.
    ResidentImages* resident;
  };

  struct Damage {
    Index sample;
    std::string message;
  };

  BatchBuilder(const Source& source, Index batch_size);

  /// Starts on the batch at `positions` of an epoch. An empty `order` means the set's own order.
  void plan(Index epoch, Range positions, const std::vector<Index>& order);
  [[nodiscard]] Index pieces() const { return divide_up(std::ssize(items_), piece_size_); }
  /// Does ahead of time the part of render() that waits for the disk. Calling it is optional.
  void read(Index piece);
  void render(Index piece);

  /// Has the device decode the images that render() has left to it, and renders those it refuses.
  void decode_on_device();
  [[nodiscard]] bool decoder_lacked_memory() const { return decoder_lacked_memory_; }

  /// Hands the device the images that it is to keep, fills the unused slots, and returns the images
  /// that could not be read.
  [[nodiscard]] std::vector<Damage> finish();
  [[nodiscard]] const Batch& batch() const { return batch_; }

 private:
  struct Item {
    /// This is negative for a position past the set's end.
    Index sample = -1;
    /// This is the entry of epoch_order(), which keys the random choices.
    Index visit = -1;
    SharedImage stored = {};
    std::optional<EncodedImage> for_device = {};
    /// This is set if the device has the image already.
    std::optional<CropTask> task = {};
    /// This is set if the device is to keep the image.
    SharedImage arrival = {};
    std::optional<std::string> error = {};
    float partner_share = 0;

    [[nodiscard]] bool usable() const { return sample >= 0 && !error; }
  };

  [[nodiscard]] Range items_of(Index piece) const;
  [[nodiscard]] Canvas canvas_of(Index item);
  [[nodiscard]] bool is_hosts_share(Index item) const;
  void render_item(Index item, bool on_host);
  [[nodiscard]] std::optional<CropTask> task_for(Index item, const Random& random) const;
  void offer_to_device(Item& item, const Random& random) const;
  void fill_unused_slots();

  Source source_;
  Batch batch_;
  Index piece_size_;
  Index epoch_ = 0;
  /// Mixup and cutmix pair the positions 2k and 2k + 1 of an epoch, whatever the batch size. So at
  /// either end of the batch there may be an item that has no slot and is only a partner. This
  /// holds their pixels.
  Bytes edge_partners_;
  Index first_slot_item_ = 0;
  /// This is the first item's position in the epoch.
  Index first_position_ = 0;
  bool decoder_lacked_memory_ = false;
  std::vector<Item> items_;
};

}  // namespace residua
