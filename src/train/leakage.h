// Notices when eval scores images that the weights were trained on, as it does when it is not given
// the flags that divided the data in training. The weights carry the checksums of 64 training
// images, which finds any sizeable part of the training split among the scored images.
#pragma once

#include <atomic>

#include "train/setup.h"

namespace residua {

/// The setup's identity must have the training split's fingerprint.
[[nodiscard]] TrainingRecord record_of_training(const RunSetup& setup);

class LeakWatch {
 public:
  /// Has the validation split compare each image that it reads from now on with the record.
  explicit LeakWatch(RunSetup& setup);

  /// Warns of what all ranks have seen, and of groups that the intervals lack. It is collective.
  void report() const;

 private:
  const RunSetup& setup_;
  /// This tells for each of the record's checksums whether an image had it.
  std::shared_ptr<std::vector<std::atomic<bool>>> seen_;
};

}  // namespace residua
