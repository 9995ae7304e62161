// The commands that both the program and the libraries offer, from a request to the written result.
#pragma once

#include "bench/sweep.h"
#include "comm/rank_session.h"
#include "report/output.h"
#include "train/setup.h"

namespace residua {

struct CommandRun {
  const Request& request;
  /// This gets the headings and the result.
  Output& output;
  EventSink sink;
  /// `inputs.world` must be the World that `output` was made with.
  SetupInputs inputs;
};

// These two return the exit code.
/// `advice` follows the summary of a run that has learnt the bundled sample.
int train_and_report(const CommandRun& run, RankSession& ranks, const std::string& advice = {});
int bench_and_report(const CommandRun& run, RankSession& ranks, const SweepLists& lists);

void eval_and_report(const CommandRun& run);

}  // namespace residua
