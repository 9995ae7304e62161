#include "base/error.h"
#include "cli/command.h"
#include "report/json.h"
#include "report/rows.h"
#include "train/onnx.h"

namespace residua::cli {

int export_command(const Invocation& invocation) {
  const std::optional<std::string>& file = invocation.config.onnx;
  if (!file) fail_usage("--onnx is missing. Give the file to write, such as model.onnx.");
  check_writable(*file, "--onnx");
  Output output(invocation.config);
  const Job job = prepare_job(invocation.config, Task::export_model, output.console().sink());
  if (std::error_code ignored;
      std::filesystem::equivalent(*file, job.weights.value().origin(), ignored)) {
    fail_usage("--onnx {}: would replace the weights. Choose another file.", *file);
  }
  write_file_atomically(*file, {onnx_model(*job.network, job.weights.value(), job.card)});
  output.finish(row("exported", fmt::format("{} to {}", job.card.model, *file)),
                export_json(job.summary(), *file));
  return 0;
}

}  // namespace residua::cli
