#include "data/formats/array_targets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "data/classes.h"
#include "data/image/npy.h"
#include "data/targets.h"

namespace residua {
namespace {

struct NumberArray {
  std::vector<Index> shape;
  std::vector<double> values;
};

NumberArray numbers_in_array(const NpyHeader& header, ByteView bytes) {
  if (header.holds_text())
    fail_data("holds text, and targets are numbers.", Remedy("Save a row of numbers an image."));
  if (header.shape.empty() || header.shape.size() > 2) {
    fail_data("has the shape ({}), which is not that of targets.",
              fmt::to_string(fmt::join(header.shape, ", ")),
              Remedy("Reshape it to images and targets."));
  }
  check_target_count(header.shape.front(), header.elements() / header.shape.front());
  std::vector<double> values(header.elements());
  for (Index i = 0; i < header.elements(); ++i)
    values[i] = header.number(&bytes[header.data_offset], i);
  return {header.shape, std::move(values)};
}

NumberArray read_number_array(const StoredArray& stored) {
  if (stored.borrowed) return numbers_in_array(stored.borrowed->header, stored.borrowed->elements);
  constexpr Index most_bytes = 8 * max_target_values + max_npy_header_bytes;
  const Bytes bytes = stored.key.empty()
                          ? read_file(stored.file, most_bytes, ErrorKind::data)
                          : extract_zip_member(InputFile(stored.file), stored.member, most_bytes);
  return numbers_in_array(parse_npy_header(as_text(bytes), std::ssize(bytes)), bytes);
}

bool is_flag_or_missing(double value) { return value == 0 || value == 1 || std::isnan(value); }

void give_array_targets(NumberArray array, Task task, ImageSet& set) {
  if (array.shape.front() != set.size()) {
    fail_data("has the shape ({}), but there are {} images.",
              fmt::to_string(fmt::join(array.shape, ", ")), set.size(),
              Remedy("Give one row of targets for each."));
  }
  const Index width = std::ssize(array.values) / set.size();
  for (Index i = 0; i < std::ssize(array.values); ++i) {
    const double value = array.values[i];
    if (task == Task::multilabel && !is_flag_or_missing(value)) {
      fail_data("row {}, column {} holds {}, which is neither 0 nor 1.", i / width, i % width,
                value, Remedy("Write 0, 1, or NaN for a label that is not known."));
    }
    if (std::abs(value) > max_target_magnitude) {
      fail_data("row {}, column {} holds {}, which is past the limit of {}.", i / width, i % width,
                value, max_target_magnitude, Remedy("Write NaN for a value that is not known."));
    }
  }
  give_targets(set, task, TargetNaming::positions, numbered_classes(width),
               std::move(array.values));
}

}  // namespace

void read_array_targets(const StoredArray& stored, Task task, ImageSet& set) {
  auto problem =
      data_problem_from([&] { give_array_targets(read_number_array(stored), task, set); });
  if (problem) {
    problem->subject.file = stored.name();
    raise_problem(*problem);
  }
  if (stored.columns.empty()) return;
  set.classes = stored.columns;
  set.target_naming = TargetNaming::columns;
}

std::optional<Task> task_suited_to(const StoredArray& stored) {
  NumberArray array;
  if (data_problem_from([&] { array = read_number_array(stored); }) ||
      std::ssize(array.values) == array.shape.front())
    return std::nullopt;
  return std::ranges::all_of(array.values, is_flag_or_missing) ? Task::multilabel
                                                               : Task::regression;
}

}  // namespace residua
