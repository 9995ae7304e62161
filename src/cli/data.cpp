#include "base/error.h"
#include "cli/command.h"
#include "data/classes.h"
#include "data/image/encode.h"
#include "data/tools/preview.h"
#include "report/data_reports.h"
#include "train/input.h"

namespace residua::cli {
namespace {

/// The data set is the first path, and where to write may be the second.
RunConfig config_of(const Invocation& invocation, bool writes) {
  RunConfig config = invocation.config;
  auto path = invocation.paths.begin();
  if (path != invocation.paths.end()) config.data = (path++)->string();
  if (path != invocation.paths.end() && writes && !config.out) config.out = (path++)->string();
  if (path != invocation.paths.end()) {
    fail_usage("{}: one path too many. Give a folder, or put a pattern in quotes.", path->string());
  }
  if (!config.data) fail_usage("the data set is missing. Add its path.");
  return config;
}

/// With one list of classes for both splits.
Splits open_all(const RunConfig& config, Task task, const EventSink& sink) {
  use_threads(config, sink);
  Splits data = open_data(config, task, sink);
  if (data.train && data.validation) {
    adopt_classes(*data.validation, data.train->classes, {"the training split"});
  }
  return data;
}

}  // namespace

int data_check_command(const Invocation& invocation) {
  const RunConfig config = config_of(invocation, /*writes=*/false);
  Output output(config);
  std::vector<std::string> warnings;
  const EventSink sink = [&, console = output.console().sink()](const Event& happened) {
    if (const auto* warning = std::get_if<event::Warning>(&happened)) {
      warnings.push_back(warning->text);
    }
    console(happened);
  };
  const Splits data = open_all(config, Task::data_check, sink);
  std::map<std::string, SplitCheck> checks;
  bool clean = true;
  for (const auto& [name, set] : {std::pair{"train", &data.train}, {"val", &data.validation}}) {
    if (!*set) continue;
    const SplitCheck& check = checks[name] =
        check_images(**set, decoding_of(config), notices_to(sink));
    const auto dark = intensity_warning((*set)->origin, check.deep_peak, check.deep_brightest);
    if (dark) sink(event::Warning{*dark});
    clean = clean && check.bad.empty();
  }
  const auto& classes = (data.train ? data.train : data.validation).value().classes;
  const Report report = check_report(config.data.value(), classes, checks, warnings);
  output.finish(report.summary, report.json);
  return clean ? 0 : static_cast<int>(ErrorKind::data);
}

int data_bench_command(const Invocation& invocation) {
  const RunConfig config = config_of(invocation, /*writes=*/false);
  Output output(config);
  const Report report =
      input_report(time_input(prepare_job(config, Task::data_bench, output.console().sink())));
  output.finish(report.summary, report.json);
  return 0;
}

int data_pack_command(const Invocation& invocation) {
  const RunConfig config = config_of(invocation, /*writes=*/true);
  if (!config.out) fail_usage("--out is missing. Give a folder for the records.");
  Output output(config);
  const EventSink sink = output.console().sink();
  PackOptions options{.folder = *config.out,
                      .shards = config.shards,
                      .shrink = config.shrink,
                      .decoding = decoding_of(config),
                      .max_bad_images = config.max_bad_images,
                      .notices = notices_to(sink)};
  if (config.quality) options.quality = static_cast<int>(*config.quality);
  const Report report =
      pack_report(*config.out, pack_records(open_all(config, Task::data_pack, sink), options));
  output.finish(report.summary, report.json);
  return 0;
}

int data_index_command(const Invocation& invocation) {
  const RunConfig config = config_of(invocation, /*writes=*/true);
  Output output(config);
  const EventSink sink = output.console().sink();
  use_threads(config, sink);
  const Report report =
      index_report(write_dali_indexes(config.data.value(), config.out, notices_to(sink)));
  output.finish(report.summary, report.json);
  return 0;
}

int data_preview_command(const Invocation& invocation) {
  const RunConfig config = config_of(invocation, /*writes=*/true);
  const std::string out = config.out.value_or("preview.png");
  check_writable(out, "--out");
  Output output(config);
  const Job job = prepare_job(config, Task::data_preview, output.console().sink());
  Loader loader = job.make_loader(job.data.train.value(), /*training=*/true);
  const Batch& batch = loader.load(0);
  std::vector<std::string> labels;
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    labels.push_back(batch.weights[slot] > 0 ? job.card.classes[batch.labels[slot]] : "(damaged)");
    if (const Partner partner = batch.partners[slot]; partner.share > 0) {
      labels.back() +=
          fmt::format(" + {:.0f}% {}", 100 * partner.share, job.card.classes[partner.label]);
    }
  }
  write_file_atomically(out, {encode_png(contact_sheet(batch))});
  const Report report = preview_report(out, labels);
  output.finish(report.summary, report.json);
  return 0;
}

}  // namespace residua::cli
