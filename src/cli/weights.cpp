// The commands that use trained weights as they are, and the one that downloads them.
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "data/fetch.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/rows.h"
#include "report/summaries.h"
#include "train/evaluation.h"
#include "weights/hub.h"
#include "weights/onnx.h"

namespace residua::cli {

int eval_command(const Invocation& invocation) {
  Output output(invocation.request, invocation.ranks->world());
  RunSetup setup = set_up_run(invocation.request, output.console().sink(),
                              {.world = &invocation.ranks->world()});
  if (setup.request.has("csv") && std::ssize(setup.card.classes) > Confusion::most_classes_shown) {
    fail_usage(for_option("csv"), "a confusion matrix may have {} classes, and this model has {}.",
               Confusion::most_classes_shown, setup.card.classes.size(),
               Remedy("Use --json for each class's accuracy."));
  }
  output.console().print(run_heading(setup.summary()));
  Engine engine = setup.make_engine({Pass::inference});
  Loader loader = setup.make_loader(/*training=*/false);
  Confusion confusion{setup.card.classes};
  const Scores scores = evaluate(engine, loader, setup.sink, &confusion);
  output.finish(confusion_summary(confusion) + eval_summary(scores),
                eval_json(setup.summary(), scores, confusion),
                setup.request.has("csv") ? confusion_csv(confusion) : "");
  return 0;
}

int predict_command(const Invocation& invocation) {
  if (invocation.paths.empty() && !invocation.request.has("data"))
    fail_usage("no images were given.", Remedy("Add files or folders."));
  Output output(invocation.request);
  RunSetup setup =
      set_up_run(invocation.request, output.console().sink(), {.unlabelled = invocation.paths});
  const ImageSet& images = setup.data.validation.value();
  // Standard output holds the predictions alone.
  for (const LeftOut& entry : setup.data.left_out) {
    setup.sink(
        event::Warning{fmt::format("left out {}, such as {}: {}.", counted(entry.count, "image"),
                                   entry.example, entry.reason)});
  }
  Engine engine = setup.make_engine({Pass::inference});
  const std::vector<Prediction> predictions =
      predict_images(setup, engine, images, setup.settings.output.logits);
  output.finish(predict_summary(predictions),
                predict_json(setup.summary(), predictions, images.size() - std::ssize(predictions)),
                predictions_csv(predictions));
  return 0;
}

int export_command(const Invocation& invocation) {
  const std::optional<std::string> file = invocation.request.text("onnx");
  if (!file)
    fail_usage("--onnx is missing.", Remedy("Give the file to write, such as model.onnx."));
  check_writable(*file, "onnx");
  Output output(invocation.request);
  const RunSetup setup = set_up_run(invocation.request, output.console().sink());
  write_file_atomically(*file, {onnx_model(*setup.network, setup.weights.value(), setup.card)});
  output.finish(row("exported", fmt::format("{} to {}", setup.card.model, *file)),
                export_json(setup.summary(), *file));
  return 0;
}

int fetch_command(const Invocation& invocation) {
  std::vector<std::string> known = fetchable_data_sets();
  const std::string remedy =
      fmt::format("Give {}, or weights such as hf:timm/resnet50.a1_in1k.", join(known, ", "));
  if (invocation.paths.empty()) fail_usage("there is nothing to fetch.", Remedy("{}", remedy));
  for (const std::string name : invocation.paths) {
    if (!names_hub_model(name) && std::ranges::count(known, name) == 0) {
      fail_usage("{}: is not known by name.", name, Remedy("{}", remedy));
    }
  }
  Output output(invocation.request);
  const Notices notices = notices_to(output.console().sink());
  std::vector<std::pair<std::string, std::filesystem::path>> fetched;
  for (const std::string name : invocation.paths) {
    fetched.emplace_back(name, names_hub_model(name)
                                   ? fetch_hub_model(name, notices)
                                   : fetch_data_set(name, notices, /*check_cached=*/true));
    output.console().print(
        fmt::format("{} is in {}\n", name, printable(fetched.back().second.string())));
  }
  output.finish("", fetch_json(fetched));
  return 0;
}

}  // namespace residua::cli
