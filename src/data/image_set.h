#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "data/image/decode.h"
#include "objective/task.h"

namespace residua {

/// An image as its set stores it: either an encoded file's bytes or decoded pixels.
using StoredImage = std::variant<Bytes, Image>;

/// The label of an image that has none, or whose record is damaged.
inline constexpr std::int32_t no_label = -1;
inline constexpr Index max_classes = 1'000'000;
inline constexpr Index max_set_size = std::numeric_limits<std::int32_t>::max();

/// How a format that gives labels as numbers counts them.
struct Numbering {
  /// Both kinds of guess count from 1 if no label is 0. Against a network's outputs, the second
  /// counts from 0 unless the largest label rules that out, as is the custom of its formats.
  enum class Basis { format, guess, guess_from_zero, flag };

  /// The files give the first class this number.
  Index first = 0;
  Basis basis = Basis::format;

  [[nodiscard]] bool is_guessed() const {
    return basis == Basis::guess || basis == Basis::guess_from_zero;
  }
};

/// Image files that are not used, for one reason.
struct LeftOut {
  std::string reason;
  Index count = 0;
  std::string example = {};
};

/// Marks the sets that get defaults, or a loader, of their own.
enum class SetKind { ordinary, idx_files, bundled_sample, synthetic };

/// Where the names of a set's targets come from, which decides how another set's are matched.
enum class TargetNaming {
  /// Each name is the heading of a column.
  columns,
  /// The names are the tags that occur, so no image has a tag that is not among them.
  tags,
  /// The names are only the numbers of an array's columns, from 0.
  positions,
};

/// Labelled images, whatever their format. Copies share the images but not the labels.
struct ImageSet {
  /// Messages use these to say where the set came from and what format it has.
  std::string origin;
  std::string format = {};
  /// Each image's label is a position in `classes`, or `no_label`.
  std::vector<std::int32_t> labels = {};
  std::vector<std::string> classes = {};
  /// This is absent if the format gives labels as names.
  std::optional<Numbering> numbering = {};
  /// This is empty, or holds each image's group, such as its patient. Neither hold_out() nor
  /// hold_out_fold() divides a group.
  std::vector<std::int32_t> groups = {};
  /// Any thread may call this. An unreadable image is a data error that names the image.
  std::function<StoredImage(Index)> read = {};
  std::function<std::string(Index)> name = {};
  /// This returns the file or the shard that an image is read from. A set in memory has none.
  std::function<std::string(Index)> file = {};
  /// This returns the CRC-32C of the whole array that the images lie in, if a library's caller owns
  /// it and it is small enough to read at every start.
  std::function<std::uint32_t()> array_checksum = {};
  SetKind kind = SetKind::ordinary;
  /// The images have no labels, and all are in one class.
  bool unlabelled = false;
  /// A table lists the images, and so may list one twice.
  bool from_table = false;
  std::shared_ptr<const std::vector<std::string>> group_names = {};
  /// These folders lie among the class folders, and hold no images.
  std::vector<std::string> empty_folders = {};
  /// These say more of how the set was read, for a run's heading.
  std::vector<std::string> remarks = {};
  /// These images are in the set's own shards, and are not in the set.
  std::vector<LeftOut> left_out = {};
  /// For a task other than classifying, `classes` names the targets, every label is 0 or
  /// `no_label`, and `targets` has a row for each image. A missing target is NaN.
  Task task = Task::classify;
  std::vector<double> targets = {};
  TargetNaming target_naming = TargetNaming::columns;

  [[nodiscard]] Index size() const { return std::ssize(labels); }
  [[nodiscard]] Index targets_per_image() const {
    return targets.empty() ? 0 : std::ssize(classes);
  }
  [[nodiscard]] std::span<const double> targets_of(Index image) const {
    return std::span(targets).subspan(image * targets_per_image(), targets_per_image());
  }
  /// Calls `read`, but treats an image without a label as an error too.
  [[nodiscard]] StoredImage read_labelled(Index image) const;
  [[nodiscard]] Image decode(Index image, StoredImage stored, const DecodeOptions& options) const;
  [[nodiscard]] Image load(Index image, const DecodeOptions& options = {}) const {
    return decode(image, read_labelled(image), options);
  }

  /// Runs `decoding`, and adds the image's name and a remedy to any data error that it throws.
  template <class Decoding>
  auto with_image_name(Index image, const Decoding& decoding) const {  // NOLINT(*-nodiscard)
    try {
      return decoding();
    } catch (const Error& error) {
      throw_named(image, error);
    }
  }

 private:
  [[noreturn]] void throw_named(Index image, const Error& error) const;
};

struct Splits {
  std::optional<ImageSet> train;
  std::optional<ImageSet> validation;
  /// This is present only if it was asked for, and another split serves for validation.
  std::optional<ImageSet> test = {};
  bool validation_is_test = false;
  std::vector<std::string> remarks = {};
  std::vector<LeftOut> left_out = {};

  /// Returns those of the three splits that are present, in order.
  [[nodiscard]] std::vector<ImageSet*> sets();
};

[[nodiscard]] inline Index default_max_bad_images(Index set_size) { return set_size / 100; }

/// Records the images of a set that were skipped as unreadable, and stops the run when there are
/// too many.
class DamageLog {
 public:
  /// By default the limit is 1% of the set. `warn` is called once for each image.
  DamageLog(Index set_size, std::optional<Index> limit,
            std::function<void(const std::string&)> warn)
      : set_size_(set_size),
        limit_(limit.value_or(default_max_bad_images(set_size))),
        warn_(std::move(warn)) {}

  /// Records an image. Throws a data error if that exceeds the limit or leaves no image.
  void note(Index sample, const std::string& message);

  /// Applies the same limit to a count that includes the images that other ranks have skipped.
  void check_total(Index count) const;

  [[nodiscard]] const std::set<Index>& samples() const { return samples_; }

 private:
  Index set_size_;
  Index limit_;
  std::function<void(const std::string&)> warn_;
  std::set<Index> samples_;
};

}  // namespace residua
