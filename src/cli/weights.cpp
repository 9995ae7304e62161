// The commands that predict with trained weights and export them, and the one that downloads them.
#include "base/binary.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "data/fetch.h"
#include "report/json.h"
#include "report/predictions.h"
#include "report/rows.h"
#include "train/prediction.h"
#include "train/saliency.h"
#include "weights/hub.h"
#include "weights/onnx.h"

namespace residua::cli {

int predict_command(const Invocation& invocation) {
  if (invocation.paths.empty() && !invocation.request.has("data"))
    fail_usage("no images were given.", Remedy("Add files or folders."));
  Output output(invocation.request);
  RunSetup setup =
      set_up_run(invocation.request, output.console().sink(), {.unlabelled = invocation.paths});
  const ImageSet& images = setup.data.validation.value();
  const OutputSettings& wanted = setup.settings.output;
  if (!wanted.saliency.empty()) prepare_saliency(setup);
  PredictOutcome outcome{setup.summary(), setup.card.classes, {}};
  if (wanted.embeddings.empty()) {
    // The saliency maps need the file's weights again, which make_engine() would let go of.
    Engine engine = wanted.saliency.empty() ? setup.make_engine({Pass::inference})
                                            : setup.make_part(*setup.network, Pass::inference);
    outcome.predictions = predict_images(setup, engine, images, wanted.logits);
  } else {
    Embedded embedded = embed_images(setup);
    write_file_atomically(wanted.embeddings,
                          {npy_header_for(embedded), bytes_in(embedded.features)});
    outcome.predictions = std::move(embedded.predictions);
  }
  outcome.skipped_images = images.size() - std::ssize(outcome.predictions);
  if (!wanted.saliency.empty()) outcome.saliency = write_saliency_maps(setup, outcome.predictions);
  output.finish(predict_summary(outcome), predict_json(outcome), predict_csv(outcome));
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
