#pragma once

#include "data/image_cache.h"

namespace residua {

/// Makes one batch after another, each in pieces that different threads may work on.
class BatchBuilder {
 public:
  /// What all builders of a loader share.
  struct Source {
    const ImageSet* set;
    const Renderer* renderer;
    ImageCache* cache;
    std::uint64_t seed;
    /// Null if the host decodes everything.
    DeviceDecoder* decoder;
  };

  struct Damage {
    Index sample;
    std::string message;
  };

  BatchBuilder(const Source& source, Index batch_size);

  /// Starts on the batch at `positions` of an epoch. An empty `order` is the set's own.
  void plan(Index epoch, Range positions, const std::vector<Index>& order);
  [[nodiscard]] Index pieces() const { return divide_up(std::ssize(items_), piece_size_); }
  /// Optional: does ahead of time the part of render() that waits for the disk.
  void read(Index piece);
  void render(Index piece);

  /// After every piece is rendered: has the device decode its part, and fills unused slots.
  [[nodiscard]] std::vector<Damage> finish();
  [[nodiscard]] const Batch& batch() const { return batch_; }

 private:
  struct Item {
    /// Negative past the set's end.
    Index sample = -1;
    SharedImage stored = {};
    std::optional<EncodedImage> for_device = {};
    std::optional<std::string> error = {};
    float partner_share = 0;

    [[nodiscard]] bool usable() const { return sample >= 0 && !error; }
  };

  [[nodiscard]] Range items_of(Index piece) const;
  [[nodiscard]] Canvas canvas_of(Index item);
  void render_item(Index item, bool on_host);
  void decode_on_device();
  void fill_unused_slots();

  Source source_;
  Batch batch_;
  Index piece_size_;
  Index epoch_ = 0;
  /// Images are mixed in fixed pairs of positions, so at either end of the batch there may be an
  /// item that is only a partner. Their pixels are here.
  Bytes edge_partners_;
  Index first_slot_item_ = 0;
  std::vector<Item> items_;
};

}  // namespace residua
