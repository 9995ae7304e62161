#include "base/error.h"
#include "cli/command.h"
#include "config/image_defaults.h"
#include "data/classes.h"
#include "data/image/encode.h"
#include "data/tools/preview.h"
#include "report/data_reports.h"
#include "report/data_rows.h"
#include "train/input.h"
#include "train/overwriting.h"
#include "train/setup.h"

namespace residua::cli {
namespace {

/// Takes the first path for --data and, for a command that `writes`, the second for --out.
Request request_of(const Invocation& invocation, bool writes) {
  Request request = invocation.request;
  auto path = invocation.paths.begin();
  if (path != invocation.paths.end()) request.set("data", (path++)->string());
  if (path != invocation.paths.end() && writes && !request.has("out")) {
    // other_inputs begins with the paths, and this one has turned out to be no input.
    request.other_inputs.erase(request.other_inputs.begin() + 1);
    request.set("out", (path++)->string());
  }
  if (path != invocation.paths.end())
    fail_usage(in_file(*path), "one path too many.",
               Remedy("Give a folder, or put a pattern in quotes."));
  if (!request.has("data")) fail_usage("the data set is missing.", Remedy("Add its path."));
  return request;
}

/// Opens the splits, with one list of classes.
Splits open_all(const Request& request, const EventSink& sink) {
  const RunSettings settings = settings_of(request);
  use_threads(settings.device.threads, sink);
  Splits data = open_data(settings.data, request.command(), notices_to(sink));
  name_classes_by_sparse_ids(data);
  const std::vector<std::string> classes = data.sets().front()->classes;
  const ClassOwner owner{data.train ? "the training split" : "the validation split"};
  if (data.train && data.validation) adopt_classes(*data.validation, classes, owner);
  if (!data.test) return data;
  // Training does not use the test split, so other classes there are no reason to fail.
  if (const auto error = data_error_from([&] { adopt_classes(*data.test, classes, owner); })) {
    sink(event::Warning{*error});
    data.left_out.push_back(
        {"the test split has other classes", data.test->size(), data.test->name(0)});
    data.test.reset();
  }
  return data;
}

/// An earlier preview that was saved among the images has become one of them. Only those of the
/// same name are returned, which spares a look at every file.
std::vector<std::filesystem::path> images_named_like(const std::filesystem::path& file,
                                                     const ImageSet& set) {
  std::vector<std::filesystem::path> images;
  const std::string name = file.filename().string();
  for (Index i = 0; i < set.size(); ++i) {
    if (set.name(i).ends_with(name)) images.emplace_back(set.name(i));
  }
  return images;
}

}  // namespace

int data_check_command(const Invocation& invocation) {
  const Request request = request_of(invocation, /*writes=*/false);
  Output output(request);
  std::vector<std::string> warnings;
  const EventSink sink = [&, console = output.console().sink()](const Event& happened) {
    if (const auto* warning = std::get_if<event::Warning>(&happened)) {
      warnings.push_back(warning->text);
    }
    console(happened);
  };
  Splits data = open_all(request, sink);
  const Notices notices = notices_to(sink);
  const Preprocessing input = input_for_images(request, *data.sets().front());
  const DecodeOptions& decoding = input.decoding;
  std::ranges::move(describe_input(request, input, {}), std::back_inserter(data.remarks));
  const DataSummary read = summarize_data(data, data.sets().front()->classes);
  std::vector<SplitCheck> checks;
  bool clean = true;
  for (const ImageSet* set : data.sets()) {
    const bool validates = read.splits[checks.size()].name == "val";
    const SplitCheck& check = checks.emplace_back(check_images(*set, decoding, notices));
    for (const std::string& text : check.audit.warnings(set->origin, decoding)) notices.warn(text);
    warn_of_conflicting_copies(*set, check.contents, notices);
    if (data.train && checks.size() > 1)
      warn_of_shared_images(checks.front().contents, *set, check.contents,
                            validates ? "validation" : "test", notices);
    clean = clean && check.bad.empty();
  }
  const Report report = check_report(request.text("data").value(), read, checks, warnings);
  output.finish(report.summary, report.json);
  return clean ? 0 : static_cast<int>(ErrorKind::data);
}

int data_bench_command(const Invocation& invocation) {
  const Request request = request_of(invocation, /*writes=*/false);
  Output output(request);
  const Report report = input_report(time_input(set_up_run(request, output.console().sink())));
  output.finish(report.summary, report.json);
  return 0;
}

int data_pack_command(const Invocation& invocation) {
  const Request request = request_of(invocation, /*writes=*/true);
  const RunSettings settings = settings_of(request);
  if (!request.has("out"))
    fail_usage("--out is missing.", Remedy("Give a folder for the records."));
  Output output(request);
  const EventSink sink = output.console().sink();
  const PackOptions options{settings.output.out,
                            if_set(settings.pack.shards),
                            if_set(settings.pack.shrink),
                            static_cast<int>(settings.pack.quality),
                            with_given_options({}, request).decoding,
                            if_set(settings.loader.max_bad_images),
                            notices_to(sink)};
  Splits data = open_all(request, sink);
  const ImageSet& first = *data.sets().front();
  output.console().print(data_rows(summarize_data(data, first.classes)));
  const Report report = pack_report(settings.output.out, pack_records(data, options));
  output.finish(report.summary, report.json);
  return 0;
}

int data_index_command(const Invocation& invocation) {
  const Request request = request_of(invocation, /*writes=*/true);
  Output output(request);
  const EventSink sink = output.console().sink();
  use_threads(settings_of(request).device.threads, sink);
  const DaliIndexPlan plan = plan_dali_indexes(request.text("data").value(), request.text("out"));
  std::vector<OutputPath> outputs;
  for (const std::filesystem::path& file : plan.indexes)
    outputs.push_back(
        {for_option("out", request.text("out").value_or("")), file, OutputKind::dali_index});
  refuse_overwriting(request, {}, outputs);
  const Report report = index_report(write_dali_indexes(plan, notices_to(sink)));
  output.finish(report.summary, report.json);
  return 0;
}

int data_preview_command(const Invocation& invocation) {
  Request request = request_of(invocation, /*writes=*/true);
  const std::string out = request.text("out").value_or("preview.png");
  request.set("out", out);
  check_writable(out, "out");
  Output output(request);
  const RunSetup setup = set_up_run(request, output.console().sink());
  refuse_overwriting(request, images_named_like(out, setup.data.train.value()));
  Loader loader = setup.make_loader(/*training=*/true);
  const Batch& batch = loader.load(0);
  std::vector<std::string> labels;
  for (Index slot = 0; slot < batch.shape.n; ++slot) {
    labels.push_back(batch.weights[slot] > 0 ? setup.card.classes[batch.labels[slot]]
                                             : "(damaged)");
    if (const Partner partner = batch.partners[slot]; partner.share > 0) {
      labels.back() +=
          fmt::format(" + {:.0f}% {}", 100 * partner.share, setup.card.classes[partner.label]);
    }
  }
  write_file_atomically(out, {encode_png(contact_sheet(batch))});
  const Report report = preview_report(out, labels);
  output.finish(report.summary, report.json);
  return 0;
}

}  // namespace residua::cli
