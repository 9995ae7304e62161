#include "train/claimed_folder.h"

#include <ranges>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "data/formats/folders.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

fs::path create_run_folder(const std::optional<std::string>& requested, const std::string& model) {
  const std::string stem =
      requested.value_or(fmt::format("runs/{}-{}", local_time("%Y%m%d-%H%M%S"), model));
  fs::path path = stem;
  for (int twin = 2; !create_folder(path, "out") && !requested; ++twin) {
    path = fmt::format("{}-{}", stem, twin);
  }
  check_writable(RunFolder{path}.last_weights(), "out");
  return path;
}

void refuse_other_run(const RunFolder& folder, const RunIdentity& earlier, const RunSetup& setup) {
  const auto obstacle =
      obstacle_to_resuming(earlier, setup.identity, setup.request, setup.settings.saving.extend);
  if (!obstacle) return;
  Remedy remedy("Choose another folder, or repeat its flags.");
  if (obstacle->is_of_images)
    remedy = Remedy("Give the images that it was trained on, or choose another folder.");
  if (!obstacle_to_resuming(earlier, setup.identity, setup.request, /*extend=*/true))
    remedy = Remedy("Add --extend to go on with that run, or choose another folder.");
  fail_usage(for_option("out", folder.path.string()), "already holds another run: {}.",
             obstacle->describe("there", "now"), remedy);
}

/// A list still names images that have gone. The run would skip them, and then save those steps.
void refuse_lost_images(const RunIdentity& earlier, const RunSetup& setup) {
  const ImageSet& set = setup.data.train.value();
  const Index lost = estimate_lost_images(set, earlier.contents_of(data_key::training));
  if (lost <=
      if_set(setup.settings.loader.max_bad_images).value_or(default_max_bad_images(set.size())))
    return;
  fail_data(in_file(set.origin),
            "about {} of the {} images that the run began with can no longer be read.", lost,
            set.size(), Remedy("Restore them, or raise --max-bad-images to go on without."));
}

/// A run saves a checkpoint before its first weights. So weights without one have had it
/// deleted, or were put there by someone else.
void refuse_weights_without_checkpoint(const RunFolder& folder) {
  for (const fs::path& file : {folder.last_weights(), folder.best_weights()}) {
    if (std::error_code ignored; !fs::exists(file, ignored)) continue;
    fail_usage(for_option("out", folder.path.string()),
               "already holds weights, but no checkpoint to resume from, so training would start "
               "again and replace them.",
               Remedy("Choose a new folder. To start from these weights, also add --weights {}.",
                      shell_word(file.string())));
  }
}

/// Removes the temporary files that a killed job leaves on a file system without O_TMPFILE.
void remove_partial_files(const fs::path& folder) {
  for (const std::string& name : list_folder(folder).files) {
    std::error_code ignored;
    if (name.ends_with(".partial") && name.find(".safetensors.") != std::string::npos) {
      fs::remove(folder / name, ignored);
    }
  }
}

}  // namespace

std::optional<SavedCheckpoint> newest_checkpoint(const RunFolder& folder, const Warn& warn) {
  const std::set<Index> steps = folder.checkpoint_steps();
  std::optional<SavedCheckpoint> found;
  for (const Index step : std::views::reverse(steps)) {
    const auto damage = data_error_from([&] {
      // A read error is not damage. It ends the run, or an intact checkpoint would be passed over
      // and later pruned.
      const fs::path path = folder.checkpoint(step);
      SafetensorsFile file(read_file(path, Index{64} << 30, ErrorKind::failure), path.string());
      CheckpointNotes notes = check_checkpoint(file);
      found = {std::move(file), std::move(notes)};
    });
    if (!damage) break;
    if (step == *steps.begin())
      fail_data("{} No checkpoint is intact.", *damage,
                Remedy("Remove {} to start again, or choose another --out.", folder.path.string()));
    warn(*damage + " Going back to the checkpoint before it.");
  }
  return found;
}

ClaimedFolder::ClaimedFolder(const RunSetup& setup)
    : folder{create_run_folder(if_set(setup.settings.output.out), setup.card.model)},
      lock(folder.path, for_option("out", folder.path.string())),
      checkpoint(newest_checkpoint(folder, warnings_to(setup.sink))) {
  if (checkpoint) {
    refuse_other_run(folder, checkpoint->notes.identity, setup);
    refuse_lost_images(checkpoint->notes.identity, setup);
  } else {
    refuse_weights_without_checkpoint(folder);
  }
  create_folder(folder.checkpoints(), "out");
  remove_partial_files(folder.path);
  remove_partial_files(folder.checkpoints());
}

void ClaimedFolder::prune(Index step, Index kept) const {
  const std::set<Index> steps = folder.checkpoint_steps();
  for (const Index other : std::views::reverse(steps)) {
    std::error_code ignored;
    if (other > step || kept-- <= 0) fs::remove(folder.checkpoint(other), ignored);
  }
}

}  // namespace residua
