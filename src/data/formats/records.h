#pragma once

#include "data/formats/tfrecord.h"

namespace residua {

struct RecordOptions {
  ExampleKeys keys = {};
  /// Where DALI's index files are, beyond the usual places.
  std::optional<std::filesystem::path> index_folder = {};
};

/// True for names such as train-00000-of-01024 and flowers.tfrecord.
[[nodiscard]] bool is_record_file(std::string_view name);

/// TFRecord files of tf.train.Example. Each record's checksums are checked whenever it is read.
[[nodiscard]] ImageSet read_records(const Paths& shards, const RecordOptions& options,
                                    const Notices& notices);

}  // namespace residua
