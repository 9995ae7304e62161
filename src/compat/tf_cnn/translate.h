#pragma once

#include "compat/script.h"

namespace residua::compat::tf_cnn {

enum class Mode { training, training_and_evaluation, evaluation, forward_only };

/// What the log needs to know of a run.
struct Plan {
  Mode mode = Mode::training;
  Words heading;
  /// The batch of one of the tool's processes, which may stand for several ranks.
  Index process_batch = 0;
  /// The number of Horovod's workers, by which the tool multiplies one process's speed.
  Index workers = 1;
  /// If this is false, the ranks stand for one process's devices, and rank 0 prints for all.
  bool every_rank_prints = false;
  Index warmup_steps = 0;
  Index display_every = 1;
  double ewma = 0;
  std::string loss_name;
  bool shows_accuracy = false;
  /// The steps between TensorBoard summaries, or 0 for none.
  Index summary_steps = 0;
  /// The seconds between evaluations under --eval, or 0 to evaluate once.
  Index eval_interval = 0;
  std::optional<std::string> train_dir, eval_dir;
};

/// Returns the command that the flags stand for. It also fills `plan` and adds to `notices`.
[[nodiscard]] NativeCommand translate_flags(Flags& flags, const ToolContext& context, Plan& plan,
                                            Words& notices);

}  // namespace residua::compat::tf_cnn
