// Divides a set into parts that each resemble the whole, for --val-split and --folds.
#pragma once

#include "data/image_set.h"

namespace residua {

/// Returns each image's part. Part p gets about `shares[p]` of the images, and as nearly that share
/// of each class, label or quantile of a regression's targets as whole groups allow. With equal
/// shares, no part is empty if there are enough groups; without groups, the parts of a set of
/// classes then differ by at most one image, in all and in each class. The result depends neither
/// on the machine nor on the order of the targets.
[[nodiscard]] std::vector<std::int32_t> stratified_parts(const ImageSet& set,
                                                         std::span<const double> shares);

}  // namespace residua
