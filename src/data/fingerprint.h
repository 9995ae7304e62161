// A cheap fingerprint of a set's contents: the checksums of a few evenly spaced images. It tells a
// set from one with the same labels but other pixels, and notices when images go missing.
#pragma once

#include "data/image_set.h"

namespace residua {

/// The CRC-32C of each sampled image as it is stored. One that could not be read or decoded has
/// none, so that mending it later is no change of the data.
using Fingerprint = std::vector<std::optional<std::uint32_t>>;

[[nodiscard]] std::uint32_t checksum_of(const StoredImage& stored);

/// Synthetic images get an empty fingerprint.
[[nodiscard]] Fingerprint fingerprint_of(const ImageSet& set);

/// Counts the samples that are intact in both and differ.
[[nodiscard]] Index count_changed(const Fingerprint& first, const Fingerprint& second);

/// Estimates how many of the set's images were readable at the `earlier` fingerprint and are not
/// now. A single lost sample gives 0, since it may be the only one in the whole set.
[[nodiscard]] Index estimate_lost_images(const ImageSet& set, const Fingerprint& earlier);

}  // namespace residua
