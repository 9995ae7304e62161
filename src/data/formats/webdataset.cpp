#include "data/formats/webdataset.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/folders.h"
#include "data/formats/tar.h"

namespace residua {
namespace {

// No image is this short, so these values of Place::length say why a sample cannot be read.
constexpr std::uint32_t header_damaged = 0;
constexpr std::uint32_t image_missing = 1;
constexpr std::uint32_t too_long = 2;

/// Gathers the members that share a key into samples.
class SampleGatherer {
 public:
  SampleGatherer(const InputFile& file, ImageIndex& index, Vocabulary& label_texts)
      : file_(file), index_(index), label_texts_(label_texts) {}

  void add(const TarMember& member) {
    const std::size_t base = member.name.rfind('/') + 1;
    if (is_clutter(member.name.substr(base)) || member.name.find("__MACOSX") != std::string::npos) {
      return;
    }
    const bool image = looks_like_image(member.name);
    const std::string lower = lowercase(member.name);
    if (!image && !lower.ends_with(".cls") && !lower.ends_with(".class") &&
        !lower.ends_with(".label")) {
      return;
    }
    const std::string key = member.name.substr(0, member.name.find('.', base));
    if (key_ && key != *key_) finish();
    key_ = key;
    if (image && !image_) image_ = place_of(member);
    if (!image) label_ = member;
  }

  /// Blames the damage on the current sample if that lacks its image or label, and otherwise on the
  /// next.
  void note_damage(Index offset) {
    if (image_ && label_) finish();
    damage_ = damage_.value_or(offset);
  }

  void finish() {
    const std::int32_t label = image_ ? read_label() : no_label;
    if (damage_) push({*damage_, header_damaged}, no_label);
    if (image_ && (label_ || !damage_)) push(*image_, label);
    if (!image_ && label_ && !damage_) push({label_->offset, image_missing}, no_label);
    key_.reset();
    image_.reset();
    label_.reset();
    damage_.reset();
  }

 private:
  static Place place_of(const TarMember& member) {
    if (member.size > max_image_file_bytes) return {member.offset, too_long};
    return {member.offset, std::cmp_less_equal(member.size, too_long)
                               ? image_missing
                               : static_cast<std::uint32_t>(member.size)};
  }

  std::int32_t read_label() {
    constexpr Index max_label_bytes = 1024;
    if (!label_ || label_->size > max_label_bytes) return no_label;
    const Bytes bytes = file_.read(label_->offset, label_->size);
    const std::string text(trim(as_text(bytes)));
    const bool garbled =
        std::ranges::any_of(as_byte_view(text), [](int code) { return code < ' '; });
    if (text.empty() || garbled || text == "-1" || std::ssize(bytes) < label_->size)
      return no_label;
    return label_texts_.number_of(text);
  }

  void push(const Place& place, std::int32_t label) {
    index_.places.push_back(place);
    index_.labels.push_back(label);
  }

  const InputFile& file_;
  ImageIndex& index_;
  Vocabulary& label_texts_;
  std::optional<std::string> key_;
  std::optional<Place> image_;
  std::optional<TarMember> label_;
  std::optional<Index> damage_;
};

void scan_tar(const std::filesystem::path& /*shard*/, const InputFile& file, ImageIndex& index) {
  Vocabulary label_texts;
  SampleGatherer samples(file, index, label_texts);
  walk_tar(
      file, [&](const TarMember& member) { samples.add(member); },
      [&](Index offset) { samples.note_damage(offset); });
  samples.finish();
  index.names = std::move(label_texts.texts);
}

Bytes unwrap(Bytes member, const Place& place) {
  if (place.length == header_damaged) fail_data("a tar header is damaged or cut short");
  if (place.length == image_missing) fail_data("the sample has no image");
  if (place.length == too_long) {
    fail_data("the image is past the limit of {}", format_bytes(max_image_file_bytes));
  }
  if (member.size() < place.length) fail_data("the file is cut short");
  return member;
}

}  // namespace

ImageSet read_webdataset(const Paths& shards, const Notices& notices) {
  ImageIndex index = cached_index("webdataset " + key_for(shards),
                                  [&] { return index_shards(shards, scan_tar, notices); });
  const std::vector<std::string> texts = index.names.strings();
  ImageSet set = open_shards(shards, std::move(index), unwrap);
  if (texts.empty()) {
    fail_data(in_file(set.origin),
              "holds no images with labels beside them, as in 17.jpg and 17.cls.",
              Remedy("Unpack an archive of class folders first."));
  }
  set.format = "WebDataset";
  interpret_labels(set, texts);
  return set;
}

}  // namespace residua
