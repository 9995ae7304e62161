#include "train/run_saver.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "comm/timeline.h"
#include "config/config_file.h"
#include "engine/state.h"

namespace residua {
namespace {

std::string text_of_file(const std::filesystem::path& file) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return "";
  return std::string(as_text(read_file(file, Index{1} << 30, ErrorKind::usage)));
}

/// Tells whether a config.yaml that `text` is to replace is a person's: one that no run wrote, or
/// one that was given as --config and so may have been edited.
bool would_be_missed(const std::filesystem::path& file, const std::string& text,
                     const Request& request) {
  const std::string old = text_of_file(file);
  const auto is_this_file = [&](const std::filesystem::path& input) {
    std::error_code ignored;
    return std::filesystem::equivalent(input, file, ignored);
  };
  return !old.empty() && old != text &&
         (!old.starts_with("# Residua ") ||
          std::ranges::any_of(request.other_inputs, is_this_file));
}

/// Returns the step of the last epoch in metrics.jsonl, or 0.
Index last_recorded_step(const RunFolder& folder) {
  const std::vector<std::string> lines = lines_with_text(text_of_file(folder.metrics()));
  if (lines.empty()) return 0;
  const auto epoch = nlohmann::json::parse(lines.back(), nullptr, /*allow_exceptions=*/false);
  return epoch.contains("step") && epoch["step"].is_number_unsigned() ? epoch["step"].get<Index>()
                                                                      : 0;
}

}  // namespace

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

void RunSaver::keep_finished_weights(Index total_steps) {
  world_.on_leader([&] {
    if (!claimed_ || last_recorded_step(folder_) < std::max(total_steps, saved_step() + 1)) return;
    for (const std::filesystem::path& file : {folder_.last_weights(), folder_.best_weights()}) {
      if (std::error_code ignored; !std::filesystem::exists(file, ignored)) continue;
      setup_.sink(event::Warning{
          fmt::format("the run had finished, but its last checkpoint is lost, so the steps after "
                      "{} are repeated. {} is kept as {}.",
                      saved_step(), file.string(), keep_original(file).filename().string())});
    }
  });
}

void RunSaver::check_folder_is_held() {
  if (saves()) world_.on_leader([&] { claimed_->lock.check_held(); });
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
  const std::string text = config_as_yaml(saved);
  if (would_be_missed(folder_.config(), text, setup_.request)) {
    setup_.sink(event::Warning{fmt::format(
        "{} now gets every option of the run; yours is kept as {}.", folder_.config().string(),
        keep_original(folder_.config()).filename().string())});
  }
  write_file_atomically(folder_.config(), {text});
}

void RunSaver::report_status() const {
  if (!world_.leads()) return;
  tell_supervisor(status_);
  note_saved_step(saves() && !status_.ended ? std::optional(status_.saved_step) : std::nullopt);
}

}  // namespace residua
