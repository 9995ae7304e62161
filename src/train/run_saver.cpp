#include "train/run_saver.h"

#include <utility>

#include "base/error.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "comm/timeline.h"
#include "config/config_file.h"
#include "engine/state.h"

namespace residua {

CheckpointNotes RunSaver::claim_folder() {
  if (!saves()) return {};
  CheckpointNotes notes = notes_from_text(world_.from_leader([&] {
    folder_ = claimed_.emplace(setup_).folder;
    return notes_as_text(claimed_->checkpoint ? claimed_->checkpoint->notes : CheckpointNotes{});
  }));
  status_.first_step = status_.saved_step = notes.progress.step;
  return notes;
}

void RunSaver::begin(Engine& engine) {
  if (saved_step() > 0) {
    restore_checkpoint(engine, claimed_ ? &claimed_->checkpoint.value().file : nullptr);
  } else if (saves()) {
    world_.on_leader([&] { save_config(); });
  }
  if (claimed_) claimed_->checkpoint.reset();
  report_status();
}

void RunSaver::end() {
  status_.ended = true;
  report_status();
}

void RunSaver::save_checkpoint(Engine& engine, const Progress& progress, bool announce) {
  if (!saves()) return;
  std::vector<NamedTensor> optimizer_state = engine.optimizer().gather_own_state(engine);
  const std::filesystem::path file = folder_.checkpoint(progress.step);
  save(engine, [&] {
    residua::save_checkpoint(
        engine, std::move(optimizer_state), setup_.card,
        {setup_.identity, progress, setup_.backend().choices(), engine.spec().precision}, file);
    save_config();
    claimed_->prune(progress.step, setup_.settings.saving.keep_checkpoints);
    if (announce) setup_.sink(event::CheckpointSaved{progress.step, file});
  });
  status_.saved_step = progress.step;
  report_status();
}

void RunSaver::save_weights(Engine& engine, const std::filesystem::path& file) {
  save(engine, [&] { residua::save_weights(engine, setup_.card, file); });
}

void RunSaver::set_aside_best_weights(Index step) {
  world_.on_leader([&] {
    const std::filesystem::path kept =
        folder_.path / fmt::format("best-until-step-{}.safetensors", step);
    std::error_code ignored;
    if (!std::filesystem::exists(folder_.best_weights(), ignored) ||
        std::filesystem::exists(kept, ignored))
      return;
    std::filesystem::rename(folder_.best_weights(), kept);
    setup_.sink(event::Warning{fmt::format(
        "the validation images have changed, so the best score starts anew. The best weights so "
        "far are kept as {}.",
        kept.string())});
  });
}

bool RunSaver::has_last_weights() const {
  return saves() && world_.from_leader([&] {
    std::error_code ignored;
    return std::filesystem::exists(folder_.last_weights(), ignored) ? "yes" : "no";
  }) == "yes";
}

void RunSaver::save(Engine& engine, const std::function<void()>& write) {
  if (!ranks_hold_the_same_weights(engine)) {
    fail("the ranks' weights differ, so nothing more was saved.",
         Remedy("The MPI library or a device gives different sums; check each device with residua "
                "verify."));
  }
  if (!saves()) return;
  const Stopwatch clock;
  world_.on_leader([&] {
    claimed_->lock.check_held();
    write();
  });
  record_span(Track::steps, "save", clock.seconds());
}

// A resumed run writes config.yaml only once it has saved a checkpoint, so that the file, given as
// --config, always matches the newest checkpoint. On several ranks it has the global batch, which
// suits any number.
void RunSaver::save_config() {
  if (std::exchange(config_saved_, true)) return;
  RunSettings saved = setup_.settings;
  (world_.size() > 1 ? saved.batch.size : saved.batch.global_size) = unset;
  write_file_atomically(folder_.config(), {config_as_yaml(saved)});
}

void RunSaver::report_status() const {
  if (!world_.leads()) return;
  tell_supervisor(status_);
  note_saved_step(saves() && !status_.ended ? std::optional(status_.saved_step) : std::nullopt);
}

}  // namespace residua
