#pragma once

#include "compat/script.h"

namespace residua::compat::tf_cnn {

enum class Mode { training, training_and_evaluation, evaluation, forward_only };

/// What the log needs to know of a run.
struct Plan {
  Mode mode = Mode::training;
  Words heading;
  /// Of one of the tool's processes, which may stand for several ranks.
  Index process_batch = 0;
  /// What a process's speed is multiplied by.
  Index workers = 1;
  /// Otherwise rank 0 prints for all.
  bool every_rank_prints = false;
  Index warmup_steps = 0;
  Index display_every = 1;
  double ewma = 0;
  std::string loss_name;
  bool shows_accuracy = false;
  /// Zero for none.
  Index summary_steps = 0;
  Index eval_interval = 0;
  std::optional<std::string> train_dir, eval_dir;
};

[[nodiscard]] NativeCommand translate_flags(Flags& flags, const Setting& setting, Plan& plan,
                                            Words& notices);

/// The newest checkpoint in a run's folder, if there is one.
[[nodiscard]] std::optional<std::string> newest_checkpoint(const std::string& folder);

}  // namespace residua::compat::tf_cnn
