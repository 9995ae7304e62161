#pragma once

#include "base/folder_lock.h"
#include "train/checkpoint.h"
#include "train/setup.h"

namespace residua {

struct SavedCheckpoint {
  SafetensorsFile file;
  CheckpointNotes notes;
};

/// Reads the newest checkpoint that is intact, and warns of each newer one. It returns nothing if
/// the folder has no checkpoints, and fails if all are damaged.
[[nodiscard]] std::optional<SavedCheckpoint> newest_checkpoint(const RunFolder& folder,
                                                               const Warn& warn);

/// A run's folder, locked against other jobs for as long as this object lives.
class ClaimedFolder {
 public:
  /// Takes --out, or else a new folder under runs/. It refuses a folder that is in use, or that
  /// holds the work of a run with another identity, or weights that no checkpoint leads to.
  explicit ClaimedFolder(const RunSetup& setup);

  /// Deletes all but the `kept` newest checkpoints up to `step`, and those after it.
  void prune(Index step, Index kept) const;

  RunFolder folder;
  FolderLock lock;
  /// The checkpoint to resume from, if there is one. The caller may reset it to free its memory.
  std::optional<SavedCheckpoint> checkpoint;
};

}  // namespace residua
