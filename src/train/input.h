#pragma once

#include "config/options.h"
#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

/// Opens the splits that the command uses, from --data and --val-data. `earlier_classes` are those
/// of a run that is being resumed, or the targets of the weights that are scored, which are then
/// the default columns or tags. predict gets no targets, since it has no use for them.
[[nodiscard]] Splits open_data(const DataSettings& settings, Command command,
                               const Notices& notices,
                               const std::vector<std::string>& earlier_classes = {});

}  // namespace residua
