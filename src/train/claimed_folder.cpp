#include "train/claimed_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <ranges>
#include <thread>

#include "base/clock.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/formats/folders.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

fs::path create_run_folder(std::optional<std::string> requested, const std::string& model) {
  if (const auto name = variable(run_name_variable); name && !requested) {
    requested = fmt::format("runs/{}-{}", *name, model);
  }
  const std::string stem =
      requested.value_or(fmt::format("runs/{}-{}", local_time("%Y%m%d-%H%M%S"), model));
  fs::path path = stem;
  for (int twin = 2; !create_folder(path, "out") && !requested; ++twin) {
    path = fmt::format("{}-{}", stem, twin);
  }
  return path;
}

// Until the first checkpoint, one of these files says which run the folder's weights belong to. The
// first holds notes as a checkpoint does; the second is what checkpoint format 1 wrote.
fs::path notes_file(const RunFolder& folder) { return folder.checkpoints() / "identity.json"; }
fs::path version_1_file(const RunFolder& folder) { return folder.checkpoints() / "recipe.txt"; }

/// Keeps a copy of a config.yaml that a person wrote, which the run's own is about to replace.
void set_aside_foreign_config(const RunFolder& folder, const EventSink& sink) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder.config(), ignored)) return;
  const Bytes text = read_file(folder.config(), Index{1} << 30, ErrorKind::usage);
  if (as_text(text).starts_with("# Residua ")) return;
  const fs::path copy = keep_original(folder.config());
  sink(event::Warning{fmt::format("{} now gets every option of the run; yours is kept as {}.",
                                  folder.config().string(), copy.filename().string())});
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
    : folder{create_run_folder(if_set(setup.settings.output.out), setup.card.model)} {
  check_writable(folder.last_weights(), "out");
  lock();
  checkpoint = newest_checkpoint(folder, warnings_to(setup.sink));
  const std::optional<RunIdentity> earlier = earlier_identity();
  if (const auto obstacle = earlier ? obstacle_to_resuming(*earlier, setup.identity, setup.request,
                                                           setup.settings.saving.extend)
                                    : std::nullopt) {
    const bool extensible =
        !obstacle_to_resuming(*earlier, setup.identity, setup.request, /*extend=*/true);
    fail_usage(for_option("out", folder.path.string()), "already holds another run: {}.",
               obstacle->describe("there", "now"),
               extensible ? Remedy("Add --extend to go on with that run, or choose another folder.")
                          : Remedy("Choose another folder, or repeat its flags."));
  }
  set_aside_foreign_config(folder, setup.sink);
  create_folder(folder.checkpoints(), "out");
  remove_partial_files(folder.path);
  remove_partial_files(folder.checkpoints());
  if (!checkpoint) write_file_atomically(notes_file(folder), {notes_as_text({setup.identity})});
}

void ClaimedFolder::prune(Index step, Index kept) const {
  const std::set<Index> steps = folder.checkpoint_steps();
  for (const Index other : std::views::reverse(steps)) {
    std::error_code ignored;
    if (other > step || kept-- <= 0) fs::remove(folder.checkpoint(other), ignored);
  }
}

// On a file system without locks, flock fails in another way and the run goes on unlocked.
void ClaimedFolder::lock() {
  lock_ = Descriptor(open((folder.path / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  // A job that was just killed may take a moment to let go.
  for (int tries = 0; flock(lock_.id(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 20) {
      fail_usage(for_option("out", folder.path.string()), "another job is training there now.",
                 Remedy("Wait for it, or choose another folder."));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

std::optional<RunIdentity> ClaimedFolder::earlier_identity() const {
  if (checkpoint) return checkpoint->notes.identity;
  std::error_code ignored;
  if (!fs::exists(folder.last_weights(), ignored) && !fs::exists(folder.best_weights(), ignored))
    return std::nullopt;
  for (const fs::path& file : {notes_file(folder), version_1_file(folder)}) {
    if (!fs::exists(file, ignored)) continue;
    try {
      const std::string text(as_text(read_file(file, Index{1} << 20, ErrorKind::usage)));
      return file == notes_file(folder) ? notes_from_text(text).identity
                                        : identity_from_version_1(text);
    } catch (const Error& error) {
      raise_in_file(error, file);
    }
  }
  fail_usage(for_option("out", folder.path.string()), "already holds weights from another run.",
             Remedy("Choose another folder."));
}

}  // namespace residua
