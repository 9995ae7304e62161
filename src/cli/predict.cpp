#include "base/error.h"
#include "cli/command.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/summaries.h"
#include "train/evaluation.h"

namespace residua::cli {

int predict_command(const Invocation& invocation) {
  if (invocation.paths.empty() && !invocation.config.data)
    fail_usage("no images were given. Add files or folders.");
  Output output(invocation.config);
  Job job = prepare_job(invocation.config, Task::predict, output.console().sink(),
                        {.unlabelled = invocation.paths});
  const ImageSet& images = job.data.validation.value();
  Engine engine = job.make_engine({Pass::inference});
  const std::vector<Prediction> predictions =
      predict_images(job, engine, images, job.config.logits.value_or(false));
  output.finish(predict_summary(predictions),
                predict_json(job.summary(), predictions, images.size() - std::ssize(predictions)),
                predictions_csv(predictions));
  return 0;
}

}  // namespace residua::cli
