#pragma once

#include "data/formats/tfrecord.h"

namespace residua {

struct RecordOptions {
  ExampleKeys keys = {};
  /// DALI's index files are looked for here, and then in idx_files folders near the shards.
  std::optional<std::filesystem::path> index_folder = {};
  /// The user says that this feature holds the label.
  std::optional<std::string> label_key = {};
};

/// Recognises names such as train-00000-of-01024 and flowers.tfrecord.
[[nodiscard]] bool is_record_file(std::string_view name);

/// Opens TFRecord files of tf.train.Example. A record's checksums are verified whenever its image
/// is read.
[[nodiscard]] ImageSet read_records(const Paths& shards, const RecordOptions& options,
                                    const Notices& notices);

}  // namespace residua
