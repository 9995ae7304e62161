// Reads the targets in a table's rows. Its data errors name no file.
#pragma once

#include "data/formats/image_index.h"
#include "data/layout/table_columns.h"
#include "data/layout/tags.h"

namespace residua {

class TargetCollector {
 public:
  /// The collector must not outlive its arguments.
  TargetCollector(const TableHead& head, const std::vector<std::size_t>& columns,
                  const WantedTargets& wanted)
      : head_(head), columns_(columns), wanted_(wanted) {}

  /// A row that raises an error is not added.
  void add(const TableRow& row);

  /// Gives the targets to a set with an image for each row that was added, unless all are missing.
  /// Returns how they were read, as in "0/1 labels".
  std::string finish(ImageSet& set);

 private:
  /// A cell, for an error that only a later row shows.
  struct Example {
    Index line = 0;
    std::size_t column = 0;
    std::string text = {};
  };

  /// A single column of labels may turn out to hold either 0 and 1, or tags.
  [[nodiscard]] bool may_hold_tags() const {
    return wanted_.task == Task::multilabel && columns_.size() == 1;
  }
  [[nodiscard]] bool holds_tags() const;
  [[nodiscard]] double flag_in(std::string_view cell, Index line, std::size_t column) const;
  [[nodiscard]] double measurement_in(std::string_view cell, Index line, std::size_t column);
  void check_decimal_marks() const;
  std::string give_tags(ImageSet& set);

  const TableHead& head_;
  const std::vector<std::size_t>& columns_;
  const WantedTargets& wanted_;
  std::vector<double> values_;
  /// These are the distinct cells of a column that may hold tags, and each row's among them.
  Vocabulary cell_numbers_;
  std::vector<TagCell> cells_;
  std::vector<std::int32_t> cell_of_row_;
  std::optional<Example> first_point_;
  std::optional<Example> first_comma_;
  /// Some cell, such as 0,5, has a comma that cannot separate thousands.
  bool comma_is_decimal_ = false;
};

}  // namespace residua
