#pragma once

#include "config/options.h"
#include "data/formats/arrays.h"
#include "data/notices.h"

namespace residua {

/// Arrays that take the place of --data and --val-data.
struct GivenArrays {
  std::optional<ImageArrays> data = {};
  std::optional<ImageArrays> val_data = {};
};

/// Opens the splits that the command uses, from --data and --val-data. `earlier_classes` are those
/// of a run that is being resumed, or the targets of the weights that are scored, which are then
/// the default columns or tags. predict gets no targets, since it has no use for them.
[[nodiscard]] Splits open_data(DataSettings settings, Command command, const Notices& notices,
                               const std::vector<std::string>& earlier_classes = {},
                               const GivenArrays& arrays = {});

}  // namespace residua
