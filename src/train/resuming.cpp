#include "train/resuming.h"

#include "base/binary.h"
#include "base/environment.h"
#include "base/error.h"
#include "engine/rank_figures.h"
#include "train/claimed_folder.h"

namespace residua {

void name_folder_for_restarts(Request& request) {
  if (const auto name = variable(run_name_variable);
      name && !request.has("out") && request.text("no-save") != "true") {
    const auto model = request.text("model");
    request.set("out", fmt::format("runs/{}{}", *name, model ? "-" + *model : ""));
  }
}

RunSetup set_up_training(Request request, const EventSink& sink, SetupInputs inputs) {
  name_folder_for_restarts(request);
  const std::string found = inputs.world->from_leader([&] {
    // The folder is not locked yet. Its checkpoint is read again when it is, with the warnings.
    const auto out = request.text("out");
    const auto checkpoint =
        out ? newest_checkpoint({*out}, [](const std::string& /*text*/) {}) : std::nullopt;
    if (!checkpoint) return std::string();
    const ModelCard card = read_card(checkpoint->file);
    return pack_strings({notes_as_text(checkpoint->notes),
                         preprocessing_as_text(card.preprocessing), pack_strings(card.classes)});
  });
  if (found.empty()) return set_up_run(request, sink, std::move(inputs));
  const std::vector<std::string> fields = unpack_strings(found);
  const CheckpointNotes earlier = notes_from_text(fields[0]);
  inputs.earlier_preprocessing = preprocessing_from_text(fields[1]);
  inputs.earlier_classes = unpack_strings(fields[2]);
  inputs.earlier_precision = earlier.precision;
  try {
    const Request completed =
        with_inherited_options(request, earlier.identity, inputs.world->size());
    RunSetup setup = set_up_run(completed, sink, std::move(inputs));
    if (const auto measured = earlier.identity.inherited.find(measured_options_key);
        measured != earlier.identity.inherited.end())
      setup.identity.inherited[measured_options_key] = measured->second;
    return setup;
  } catch (const Error& error) {
    Problem problem = problem_of(error);
    problem.remedy =
        Remedy("{}{}The options that you left out come from the run that --out already holds.",
               problem.remedy.text(), problem.remedy.parts.empty() ? "" : " ");
    raise_problem(problem);
  }
}

std::set<Index> still_damaged(const RunSetup& setup, const std::set<Index>& skipped) {
  const ImageSet& set = setup.data.train.value();
  World& world = *setup.world;
  std::set<Index> damaged;
  for (const Index image : skipped) {
    if (image % world.size() == world.rank() && image < set.size() &&
        data_error_from([&] { std::ignore = set.load(image, setup.card.preprocessing.decoding); }))
      damaged.insert(image);
  }
  return skipped_by_any(world, damaged);
}

}  // namespace residua
