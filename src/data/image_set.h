#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "data/image/decode.h"

namespace residua {

/// An image as its set stores it: a file's bytes, or pixels.
using StoredImage = std::variant<Bytes, Image>;

/// The label of an image that has none, or whose record is damaged.
inline constexpr std::int32_t no_label = -1;
inline constexpr Index max_classes = 1'000'000;

/// How a format that gives labels as numbers counts them.
struct Numbering {
  enum class Basis { format, guess, flag };

  /// The number of the first class.
  Index first = 0;
  Basis basis = Basis::format;
};

/// Marks the sets that get defaults, or a loader, of their own.
enum class SetKind { ordinary, idx_files, bundled_sample, synthetic };

/// Labelled images, whatever their format. Copies share the images but not the labels.
struct ImageSet {
  /// Where it came from, and its format's name, for messages.
  std::string origin;
  std::string format = {};
  /// One per image: a position in `classes`, or `no_label`.
  std::vector<std::int32_t> labels = {};
  std::vector<std::string> classes = {};
  /// Absent if the format gives labels as names.
  std::optional<Numbering> numbering = {};
  /// Empty, or one per image: those of one number stay on one side of a split.
  std::vector<std::int32_t> groups = {};
  /// From any thread. What cannot be read is a data error that names the image.
  std::function<StoredImage(Index)> read = {};
  std::function<std::string(Index)> name = {};
  SetKind kind = SetKind::ordinary;

  [[nodiscard]] Index size() const { return std::ssize(labels); }
  /// As `read`, but an image without a label is an error too.
  [[nodiscard]] StoredImage read_labelled(Index image) const;
  /// Reads and decodes.
  [[nodiscard]] Image load(Index image, const DecodeOptions& options = {}) const;

  /// Runs `decoding`, and adds the image's name and a remedy to a data error from it.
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
};

/// The images of a set that were skipped, up to a limit.
class DamageLog {
 public:
  /// By default the limit is 1% of the set. `warn` is told once about each image.
  DamageLog(Index set_size, std::optional<Index> limit,
            std::function<void(const std::string&)> warn)
      : set_size_(set_size), limit_(limit.value_or(set_size / 100)), warn_(std::move(warn)) {}

  /// Past the limit, it throws a data error.
  void note(Index sample, const std::string& message);

  /// The same, for a count that includes what others have skipped.
  void check_total(Index count) const;

  [[nodiscard]] const std::set<Index>& samples() const { return samples_; }

 private:
  Index set_size_;
  Index limit_;
  std::function<void(const std::string&)> warn_;
  std::set<Index> samples_;
};

}  // namespace residua
