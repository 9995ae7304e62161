#pragma once

#include "config/options.h"
#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

/// Opens the splits that the command uses, from --data and --val-data. `earlier_classes` are those
/// of a run that is being resumed.
[[nodiscard]] Splits open_data(const DataSettings& settings, Command command,
                               const Notices& notices,
                               const std::vector<std::string>& earlier_classes = {});

}  // namespace residua
