// What a run takes from its earlier starts, before it trains on.
#pragma once

#include "train/setup.h"

namespace residua {

/// Gives a request without --out the folder that run_name_variable names, if that is set.
void name_folder_for_restarts(Request& request);

/// As set_up_run(). But if --out holds a run already, `request` is first completed from that run's
/// checkpoint, by with_inherited_options(), and the run keeps its precision and preprocessing.
[[nodiscard]] RunSetup set_up_training(Request request, const EventSink& sink,
                                       SetupInputs inputs = {});

/// Returns those of the `skipped` training images that have not been mended, and so still count
/// against --max-bad-images. It is collective.
[[nodiscard]] std::set<Index> still_damaged(const RunSetup& setup, const std::set<Index>& skipped);

}  // namespace residua
