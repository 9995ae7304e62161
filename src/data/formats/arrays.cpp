#include "data/formats/arrays.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/checksum.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/unicode.h"
#include "data/classes.h"
#include "data/formats/image_index.h"
#include "data/image/npy.h"

namespace residua {
namespace {

/// A larger array is probably a memory map, which every rank would have to read whole.
constexpr Index max_checksummed_bytes = Index{4} << 30;

class OpenArray {
 public:
  explicit OpenArray(const StoredArray& stored) {
    if (stored.borrowed) {
      header_ = stored.borrowed->header;
      in_memory_ = stored.borrowed->elements;
      return;
    }
    file_.emplace(stored.file);
    try {
      if (!stored.key.empty()) {
        in_memory_ = unpacked_ =
            extract_zip_member(*file_, stored.member, available_memory_bytes());
        file_.reset();
      }
      header_ = parse_npy_header(as_text(bytes(0, max_npy_header_bytes)),
                                 file_ ? file_->size() : std::ssize(in_memory_));
    } catch (const Error& error) {
      raise_in_file(error, stored.name());
    }
  }

  [[nodiscard]] const NpyHeader& header() const { return header_; }
  [[nodiscard]] Index rows() const { return header_.shape.empty() ? 0 : header_.shape.front(); }
  [[nodiscard]] Index row_bytes() const {
    return header_.elements() / rows() * header_.element_bytes;
  }

  /// Returns fewer bytes if the file has been cut short since it was opened.
  [[nodiscard]] Bytes read_rows(Range rows) const {
    return bytes(header_.data_offset + rows.begin * row_bytes(), rows.size() * row_bytes());
  }

 private:
  [[nodiscard]] Bytes bytes(Index offset, Index count) const {
    if (file_) return file_->read(offset, count);
    const auto begin = in_memory_.begin() + offset;
    return {begin, begin + std::min(count, in_memory_.end() - begin)};
  }

  /// This is absent if the array is in memory.
  std::optional<InputFile> file_;
  Bytes unpacked_;
  ByteView in_memory_;
  NpyHeader header_;
};

std::string array_label(const NpyHeader& header, const std::uint8_t* row, Index columns,
                        const std::vector<std::string>& headings) {
  if (header.holds_text()) {
    const std::string_view stored = as_text({row, static_cast<std::size_t>(header.element_bytes)});
    const std::string text = header.kind == 'U' ? utf8_from_utf32(stored) : std::string(stored);
    return text.substr(0, text.find('\0'));
  }
  if (columns == 1) return fmt::format("{}", header.number(row, 0));
  std::vector<Index> hot;
  for (Index column = 0; column < columns; ++column) {
    const double value = header.number(row, column);
    if (value != 0 && value != 1) return "";
    if (value == 1) hot.push_back(column);
  }
  if (hot.size() != 1) return "";
  return headings.empty() ? std::to_string(hot.front()) : headings[hot.front()];
}

void read_array_labels(const StoredArray& stored, ImageSet& set) {
  const OpenArray array(stored);
  const NpyHeader& header = array.header();
  if (array.rows() != set.size() || header.shape.size() > 2) {
    fail_data(in_file(stored.name()), "has the shape ({}), but there are {} images.",
              fmt::to_string(fmt::join(header.shape, ", ")), set.size(),
              Remedy("Give one label for each."));
  }
  Bytes rows = array.read_rows({0, set.size()});
  rows.resize(set.size() * array.row_bytes());
  const Index columns = header.elements() / set.size();
  Vocabulary texts;
  for (Index i = 0; i < set.size(); ++i) {
    const std::uint8_t* row = &rows[i * array.row_bytes()];
    const std::string label = array_label(header, row, columns, stored.columns);
    if (columns == 1 && !header.holds_text() && !std::isfinite(header.number(row, 0))) {
      fail_data(in_file(stored.name()), "row {} holds {}, which is no class.", i, label,
                Remedy("Leave out the images whose class is not known. If the labels are "
                       "measurements, add --task regression."));
    }
    if (label.empty()) {
      fail_data(in_file(stored.name()), "row {} does not hold exactly one label.", i,
                Remedy("Give a number, a name or a one-hot row for each image."));
    }
    set.labels[i] = texts.number_of(label);
  }
  interpret_labels(set, texts.texts.strings(), Numbering::Basis::guess_from_zero);
}

}  // namespace

std::vector<StoredArray> arrays_in_npz(const std::filesystem::path& file) {
  constexpr std::string_view ending = ".npy";
  std::vector<StoredArray> arrays;
  walk_zip(InputFile(file), [&](std::string_view name, const ZipMember& member) {
    if (name.ends_with(ending) && name != ending)
      arrays.push_back({file, std::string(name.substr(0, name.size() - ending.size())), member});
  });
  return arrays;
}

ImageSet read_arrays(const StoredArray& images, const std::optional<StoredArray>& labels) {
  const auto array = std::make_shared<const OpenArray>(images);
  NpyHeader one_image = array->header();
  if (one_image.shape.size() < 3 || one_image.shape.size() > 4 || one_image.holds_text() ||
      array->row_bytes() > max_image_file_bytes || array->rows() > max_set_size) {
    fail_data(in_file(images.name()), "has the shape ({}), which is not that of images.",
              fmt::to_string(fmt::join(one_image.shape, ", ")),
              Remedy("Reshape it to images, height, width and, for colour, channels."));
  }
  one_image.shape.erase(one_image.shape.begin());
  ImageSet set{images.file.string(), "NumPy arrays", std::vector<std::int32_t>(array->rows())};
  set.name = [name = images.name()](Index i) { return fmt::format("{}#{}", name, i); };
  // Each image is handed on as an .npy file of its own, so that depth and bands are treated as in
  // any other file.
  set.read = [array, header = one_image.encoded()](Index i) {
    Bytes bytes = array->read_rows({i, i + 1});
    bytes.insert(bytes.begin(), header.begin(), header.end());
    return bytes;
  };
  if (images.borrowed && std::ssize(images.borrowed->elements) <= max_checksummed_bytes)
    set.array_checksum = [bytes = images.borrowed->elements] { return crc32c(as_text(bytes)); };
  if (labels) {
    read_array_labels(*labels, set);
    set.remarks.push_back(
        fmt::format("images from {}, labels from {}", images.name(), labels->name()));
  } else {
    mark_unlabelled(set);
  }
  return set;
}

}  // namespace residua
