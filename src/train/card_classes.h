#pragma once

#include "train/setup.h"

namespace residua {

/// Makes each split's labels positions among the classes of the setup's card. `earlier` are the
/// classes of the run that is being resumed. In eval and predict, weights that name no classes take
/// the data's names.
void adopt_card_classes(RunSetup& setup, bool new_head, const std::vector<std::string>& earlier);

}  // namespace residua
