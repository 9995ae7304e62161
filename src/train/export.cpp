#include "train/export.h"

#include "base/error.h"
#include "train/run_folder.h"
#include "weights/onnx.h"

namespace residua {

void prepare_export(const std::filesystem::path& folder, const std::filesystem::path& own_run) {
  create_folder(folder, "export");
  check_writable(RunFolder{folder}.last_weights(), "export");
  std::error_code ignored;
  const bool holds_run = std::filesystem::exists(RunFolder{folder}.checkpoints(), ignored) ||
                         std::filesystem::exists(RunFolder{folder}.metrics(), ignored) ||
                         std::filesystem::exists(RunFolder{folder}.best_weights(), ignored);
  if (holds_run && !std::filesystem::equivalent(folder, own_run, ignored)) {
    fail_usage(for_option("export", folder.string()), "holds another run.",
               Remedy("Choose another folder."));
  }
}

void export_weights_file(const std::filesystem::path& weights, const Network& network,
                         const ModelCard& card, const std::filesystem::path& folder) {
  const std::filesystem::path copy = RunFolder{folder}.last_weights();
  if (std::error_code ignored; !std::filesystem::equivalent(weights, copy, ignored)) {
    write_file_atomically(copy, {as_text(read_file(weights, Index{64} << 30, ErrorKind::data))});
  }
  write_file_atomically(RunFolder{folder}.onnx(),
                        {onnx_model(network, SafetensorsFile::read(copy), card)});
}

}  // namespace residua
