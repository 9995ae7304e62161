// Notices labels and splits that are well formed, but make no sense.
#pragma once

#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

/// Warns of one class, of about as many classes as images, of labels that look alike, and of labels
/// that are measurements or combinations. For a set of targets, it warns of those that never vary,
/// of tags that look alike, and of numbers that seem to stand for a missing value.
void warn_of_odd_classes(const ImageSet& set, const Notices& notices);

/// Warns of a training split that has both train_1.jpg and test_1.jpg.
void warn_of_splits_in_names(const ImageSet& set, const Notices& notices);

/// Refuses a training split with one class, with a regression's target that never varies, or with
/// no label that does.
void refuse_unlearnable_labels(const ImageSet& set);

/// What identifies each image of a set: a hash of its name, or of its bytes. It is 0 if unknown.
using ImageKeys = std::vector<std::uint64_t>;

[[nodiscard]] std::uint64_t key_of(const StoredImage& image);

/// Warns of a file that a table gives two labels, and refuses a table that does so for many.
void check_one_label_each(const ImageSet& set, const Notices& notices);

/// Warns of copies of one image that have different labels.
void warn_of_conflicting_copies(const ImageSet& set, const ImageKeys& contents,
                                const Notices& notices);

/// Warns of images of `held_out`, which is called `split_word`, that are among the training images.
void warn_of_shared_images(const ImageKeys& training, const ImageSet& held_out,
                           const ImageKeys& own, std::string_view split_word,
                           const Notices& notices);

/// Warns of groups and images that are in both splits. Large sets are compared by name alone.
void warn_of_leaks(const ImageSet& training, const ImageSet& validation, bool with_images,
                   const Notices& notices);

}  // namespace residua
