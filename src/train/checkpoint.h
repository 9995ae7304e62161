// A checkpoint is a weights file that also holds the optimizer's state, notes in JSON, and a
// checksum of it all. docs/files.md describes the formats, all of which must stay readable.
#pragma once

#include "config/identity.h"
#include "engine/engine.h"
#include "train/outcome.h"
#include "weights/model_card.h"

namespace residua {

/// What a checkpoint holds beside its tensors.
struct CheckpointNotes {
  RunIdentity identity;
  Progress progress = {};
  /// The kernels that were chosen by timing, which a resumed run must choose again.
  std::map<std::string, std::string> kernel_choices = {};
  Precision precision = Precision::fp32;
};

[[nodiscard]] std::string notes_as_text(const CheckpointNotes& notes);
/// A data error gives the cause alone, without a file's name.
[[nodiscard]] CheckpointNotes notes_from_text(const std::string& text);

/// `optimizer_state` comes from Optimizer::gather_own_state(). A value that is not finite is
/// refused.
void save_checkpoint(Engine& engine, std::vector<NamedTensor> optimizer_state,
                     const ModelCard& card, const CheckpointNotes& notes,
                     const std::filesystem::path& path);

/// Verifies the checksum and reads the notes. A damaged file is a data error, and one from a later
/// version a usage error.
[[nodiscard]] CheckpointNotes check_checkpoint(const SafetensorsFile& file);

/// Gives every rank the state in the checkpoint. It is collective, and only rank 0 has the `file`.
void restore_checkpoint(Engine& engine, const SafetensorsFile* file);

}  // namespace residua
