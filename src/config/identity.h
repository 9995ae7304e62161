// What makes two training runs the same run: the options with trait::affects_result, the starting
// weights' checksum, and each split's size, labels, class names and fingerprint. Where the data
// lies, and on what or how many ranks the run goes, are no part of it.
#pragma once

#include "config/request.h"
#include "data/fingerprint.h"

namespace residua {

struct RunIdentity {
  using Values = std::map<std::string, std::string>;

  /// A resumed run must match these. The keys are the names of options and of data_keys. An option
  /// that is in effect but has no value has empty text.
  Values compared;
  /// A resumed run inherits these options as well, but may change them.
  Values inherited = {};
  /// Each split's fingerprint, under its data_key. Checkpoint format 1 has none.
  std::map<std::string, Fingerprint> contents = {};
  /// Each split's ImageSet::array_checksum, if it has one. A notebook may well edit a few images
  /// between two calls, which the fingerprint would miss.
  Values array_checksums = {};

  [[nodiscard]] Fingerprint contents_of(const std::string& split) const {
    return contents.contains(split) ? contents.at(split) : Fingerprint();
  }
};

/// The keys of a RunIdentity that are not options.
namespace data_key {
inline constexpr const char* training = "training-split";
inline constexpr const char* validation = "validation-split";
inline constexpr const char* weights = "weights-checksum";
}  // namespace data_key

/// Under this key, `inherited` lists those options about pixels that the run's first start was not
/// given, and so may have measured on its training images.
inline constexpr const char* measured_options_key = "measured-options";

/// `weights_checksum` is that of the file that the run starts from, if there is one.
[[nodiscard]] RunIdentity identity_of(const RunSettings& settings, const Splits& data,
                                      std::optional<std::uint32_t> weights_checksum);

/// Reads identity version 1, the lines of "name: value" that checkpoint format 1 calls its recipe.
[[nodiscard]] RunIdentity identity_from_version_1(const std::string& lines);

/// Gives an identity that an earlier version wrote the values that it had for options that came
/// later.
void add_later_options(RunIdentity& identity);

/// Returns `request` with the `earlier` run's values for the options that it leaves out, if they
/// have trait::affects_result or trait::inherited.
[[nodiscard]] Request with_inherited_options(const Request& request, const RunIdentity& earlier,
                                             Index ranks);

struct IdentityDifference {
  std::string key;
  std::array<std::string, 2> values;
  /// The split's size and labels are the same, but its images are not.
  bool is_of_images = false;
  /// This many of the sampled images differ. It is 0 if only the arrays' checksums do.
  Index changed_images = 0;
  Index sampled_images = 0;

  [[nodiscard]] bool is_of_data() const {
    return key == data_key::training || key == data_key::validation;
  }
  /// Words it as in "lr is 0.1 there and 0.2 now".
  [[nodiscard]] std::string describe(std::string_view first_side,
                                     std::string_view second_side) const;
};

/// Finds a key whose values differ. It prefers a cause, such as the data, to what follows from it.
[[nodiscard]] std::optional<IdentityDifference> first_difference(const RunIdentity::Values& first,
                                                                 const RunIdentity::Values& second);

/// Compares the fingerprints of one split.
[[nodiscard]] std::optional<IdentityDifference> content_difference(const std::string& split,
                                                                   const Fingerprint& first,
                                                                   const Fingerprint& second);

[[nodiscard]] bool has_other_validation_images(const RunIdentity& earlier, const RunIdentity& now);

/// Finds what keeps `request`, which has resolved to `now`, from resuming the `earlier` run. Under
/// --extend, the length and the validation images may differ.
[[nodiscard]] std::optional<IdentityDifference> obstacle_to_resuming(const RunIdentity& earlier,
                                                                     const RunIdentity& now,
                                                                     const Request& request,
                                                                     bool extend);

}  // namespace residua
