// WebDataset's own reader takes a member's key up to the first dot, and wants a sample's members in
// a row. Files such as cat.17.jpg, and tars that tar itself ordered, break both rules. So an image
// here belongs to the label with the longest matching key, wherever in the shard that lies.
#include "data/formats/webdataset.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/file_kinds.h"
#include "data/formats/tar.h"

namespace residua {
namespace {

// No image is this short, so these values of Place::length say why a sample cannot be read.
constexpr std::uint32_t header_damaged = 0;
constexpr std::uint32_t image_missing = 1;
constexpr std::uint32_t too_long = 2;

/// The first of these endings that a shard has holds its labels.
constexpr std::array<std::string_view, 5> label_endings{"cls", "class", "label", "cls2", "json"};

std::string_view without_last_ending(std::string_view name) {
  const std::size_t dot = name.find_last_of("./");
  return dot != std::string_view::npos && name[dot] == '.' ? name.substr(0, dot) : name;
}

bool has_ending(std::string_view name, std::string_view ending) {
  return lowercase(name).ends_with("." + lowercase(ending));
}

struct TarSample {
  const TarMember* image = nullptr;
  const TarMember* label = nullptr;
  Index offset = 0;
  bool damaged = false;
};

class TarScanner {
 public:
  TarScanner(const InputFile& file, const std::optional<std::string>& label_key, ImageIndex& index)
      : file_(file), label_key_(label_key), index_(index) {}

  void scan() {
    std::vector<Index> damage;
    walk_tar(
        file_, [&](const TarMember& member) { add(member); },
        [&](Index offset) { damage.push_back(offset); });
    pair_members();
    for (const Index offset : damage) blame(offset);
    std::ranges::stable_sort(samples_, {}, &TarSample::offset);
    for (const TarSample& sample : samples_) {
      if (sample.image == nullptr && !sample.damaged && ending_ == "json") continue;
      index_.places.push_back(place_of(sample));
      index_.labels.push_back(sample.image != nullptr ? read_label(sample.label) : no_label);
    }
    index_.names = std::move(label_texts_.texts);
  }

 private:
  void add(const TarMember& member) {
    const std::string_view name = member.name;
    const bool hidden =
        is_clutter(name.substr(name.rfind('/') + 1)) || name.find("__MACOSX") != std::string::npos;
    if (!hidden && !member.is_link) {
      members_.push_back(member);
    } else if (looks_like_image(name)) {
      index_.unused_images.push_back(name);
    }
  }

  [[nodiscard]] std::string_view choose_ending() const {
    const auto occurs = [&](std::string_view ending) {
      return std::ranges::any_of(
          members_, [&](const TarMember& member) { return has_ending(member.name, ending); });
    };
    if (label_key_) return occurs(*label_key_) ? std::string_view(*label_key_) : "json";
    const auto* found = std::ranges::find_if(label_endings, occurs);
    return found == label_endings.end() ? label_endings.front() : *found;
  }

  void pair_members() {
    ending_ = choose_ending();
    std::unordered_set<std::string_view> label_keys;
    for (const TarMember& member : members_) {
      if (has_ending(member.name, ending_)) label_keys.insert(without_last_ending(member.name));
    }
    std::unordered_map<std::string_view, std::size_t> latest;
    for (const TarMember& member : members_) {
      const bool image = looks_like_image(member.name);
      if (!image && !has_ending(member.name, ending_)) continue;
      std::string_view key = without_last_ending(member.name);
      while (!label_keys.contains(key) && without_last_ending(key) != key)
        key = without_last_ending(key);
      if (!label_keys.contains(key)) key = without_last_ending(member.name);
      const auto role = image ? &TarSample::image : &TarSample::label;
      const auto [entry, is_new] = latest.emplace(key, samples_.size());
      const TarMember* earlier = is_new ? nullptr : samples_[entry->second].*role;
      if (earlier != nullptr && earlier->name != member.name) {
        // 0.jpg is the image of 0.cls, even if 0.depth.png comes before it.
        const bool replaces = image && without_last_ending(member.name) == key &&
                              without_last_ending(earlier->name) != key;
        index_.unused_images.push_back(replaces ? earlier->name : member.name);
        if (replaces) samples_[entry->second].image = &member;
        continue;
      }
      // Tars that were concatenated may use a key again.
      if (is_new || earlier != nullptr) {
        entry->second = samples_.size();
        samples_.push_back({.offset = member.offset});
      }
      samples_[entry->second].*role = &member;
    }
  }

  /// Blames damage on a sample beside it that lacks a member, or else on one that was lost whole.
  void blame(Index offset) {
    const auto next = std::ranges::lower_bound(samples_, offset, {}, &TarSample::offset);
    for (const auto sample : {next == samples_.begin() ? next : next - 1, next}) {
      if (sample == samples_.end() || sample->damaged ||
          (sample->image != nullptr && sample->label != nullptr))
        continue;
      *sample = {.offset = offset, .damaged = true};
      return;
    }
    samples_.insert(next, {.offset = offset, .damaged = true});
  }

  static Place place_of(const TarSample& sample) {
    if (sample.image == nullptr)
      return {sample.offset, sample.damaged ? header_damaged : image_missing};
    const TarMember& image = *sample.image;
    if (image.size > max_image_file_bytes) return {image.offset, too_long};
    return {image.offset, std::cmp_less_equal(image.size, too_long)
                              ? image_missing
                              : static_cast<std::uint32_t>(image.size)};
  }

  [[nodiscard]] std::string label_in_json(std::string_view text) const {
    const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    for (const std::string& key : label_key_ ? std::vector{*label_key_}
                                             : std::vector<std::string>{"label", "cls", "class"}) {
      const auto value = json.find(key);
      if (value == json.end() || value->is_structured() || value->is_null()) continue;
      return value->is_string() ? value->get<std::string>() : value->dump();
    }
    return "";
  }

  std::int32_t read_label(const TarMember* member) {
    const Index max_bytes = ending_ == "json" ? Index{1} << 20 : 1024;
    if (member == nullptr || member->size > max_bytes) return no_label;
    const Bytes bytes = file_.read(member->offset, member->size);
    const std::string text =
        ending_ == "json" ? label_in_json(as_text(bytes)) : std::string(trim(as_text(bytes)));
    const bool garbled =
        std::ranges::any_of(as_byte_view(text), [](int code) { return code < ' '; });
    if (text.empty() || garbled || text == "-1" || std::ssize(bytes) < member->size)
      return no_label;
    return label_texts_.number_of(text);
  }

  const InputFile& file_;
  const std::optional<std::string>& label_key_;
  ImageIndex& index_;
  std::vector<TarMember> members_;
  std::string_view ending_;
  std::vector<TarSample> samples_;
  Vocabulary label_texts_;
};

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

bool is_label_member(std::string_view name) {
  return std::ranges::any_of(label_endings,
                             [&](std::string_view ending) { return has_ending(name, ending); });
}

ImageSet read_webdataset(const Paths& shards, const std::optional<std::string>& label_key,
                         const Notices& notices) {
  auto index = cached_index<ImageIndex>(
      fmt::format("webdataset {} {}", label_key.value_or(""), key_for(shards)), [&] {
        return index_shards(
            shards,
            [&](const std::filesystem::path& /*shard*/, const InputFile& file, ImageIndex& part) {
              TarScanner(file, label_key, part).scan();
            },
            notices);
      });
  const std::vector<std::string> texts = index.names.strings();
  const TextList unused = std::move(index.unused_images);
  ImageSet set = open_shards(shards, std::move(index), unwrap);
  if (texts.empty()) {
    fail_data(in_file(set.origin),
              "holds no images with labels beside them, as in 17.jpg and 17.cls.",
              Remedy("Give the labels' ending, or their key in 17.json, with --label-column."));
  }
  set.format = "WebDataset";
  if (unused.size() > 0) {
    set.left_out.push_back({"hidden, a link, or a further image of its sample", unused.size(),
                            std::string(unused[0])});
  }
  interpret_labels(set, texts, Numbering::Basis::guess_from_zero);
  return set;
}

}  // namespace residua
