#include "api/borrowing.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/layout/names.h"

namespace residua {
namespace {

std::string shape_text(const commands::Array& array) {
  return fmt::format("({})", fmt::join(array.shape, ", "));
}

/// Spells a type of number as NumPy's users do, such as float64 for "f8".
std::string type_name(const std::string& type) {
  const std::map<char, const char*> kinds{
      {'u', "uint"}, {'i', "int"}, {'f', "float"}, {'c', "complex"}};
  if (type == "b1") return "bool";
  if (type.starts_with('O')) return "object";
  const auto bytes = type.empty() ? std::nullopt : parse_integer(type.substr(1));
  return bytes && kinds.contains(type[0]) ? fmt::format("{}{}", kinds.at(type[0]), 8 * *bytes)
                                          : type;
}

void check_images(const commands::Array& images, const std::string& name) {
  if (images.type != "u1" && images.type != "u2" && images.type != "f4") {
    fail_data(in_file(name), "has the type {}, and images are uint8, uint16 or float32.",
              type_name(images.type), Remedy("Convert it with astype."));
  }
  // One colour image would otherwise pass for as many grey ones as it has rows.
  constexpr std::size_t most_colours = 4;
  if (images.shape.size() == 2 || (images.shape.size() == 3 && images.shape[2] <= most_colours)) {
    fail_data(in_file(name), "has the shape {}, and images are (N, H, W) or (N, H, W, C).",
              shape_text(images),
              Remedy("Give a single image as [image], and reshape images that are flat rows."));
  }
}

void check_columns(const commands::Array& labels, const StoredArray& stored) {
  if (stored.columns.empty()) return;
  std::set<std::string> distinct(stored.columns.begin(), stored.columns.end());
  distinct.erase("");
  if (labels.shape.size() == 2 && labels.shape[1] == stored.columns.size() &&
      distinct.size() == stored.columns.size())
    return;
  fail_data(in_file(stored.name()), "has the shape {} and the columns {}.", shape_text(labels),
            some_of(stored.columns, 12), Remedy("Give each column a name of its own."));
}

StoredArray borrow(const commands::Array& array, StoredArray stored) {
  const auto header = npy_element_type("<" + array.type);
  if (!header) {
    fail_data(in_file(stored.name()), "has the type {}, and labels are numbers or names.",
              type_name(array.type), Remedy("Convert it with astype."));
  }
  BorrowedArray borrowed{
      *header, {reinterpret_cast<const std::uint8_t*>(array.bytes.data()), array.bytes.size()}};
  std::size_t bytes = header->element_bytes;
  bool overflows = false;
  for (const std::size_t size : array.shape) {
    overflows |= __builtin_mul_overflow(bytes, size, &bytes);
    borrowed.header.shape.push_back(static_cast<Index>(size));
  }
  if (overflows || bytes != array.bytes.size()) {
    fail_usage(in_file(stored.name()), "has {} bytes, which do not make the shape {} of {}.",
               array.bytes.size(), shape_text(array), type_name(array.type),
               Remedy("Check all three."));
  }
  if (bytes == 0) fail_data(in_file(stored.name()), "is empty.", Remedy("Give some images."));
  stored.borrowed = std::move(borrowed);
  return stored;
}

std::optional<ImageArrays> borrow(const std::optional<commands::Arrays>& arrays, const char* name) {
  if (!arrays) return std::nullopt;
  const StoredArray images{name, arrays->labels ? "images" : ""};
  check_images(arrays->images, images.name());
  ImageArrays borrowed{borrow(arrays->images, images)};
  if (!arrays->labels) return borrowed;
  const StoredArray labels{.file = name, .key = "labels", .columns = arrays->columns};
  check_columns(*arrays->labels, labels);
  borrowed.labels = borrow(*arrays->labels, labels);
  return borrowed;
}

}  // namespace

GivenArrays borrow_arrays(const commands::Call& call) {
  return {borrow(call.data, "<data>"), borrow(call.val_data, "<val_data>")};
}

}  // namespace residua
