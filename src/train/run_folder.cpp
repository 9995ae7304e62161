#include "train/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <ranges>
#include <thread>

#include "base/clock.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/formats/folders.h"
#include "train/recipe.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string timestamp() { return local_time("%Y%m%d-%H%M%S"); }

fs::path create_run_folder(std::optional<std::string> requested, const std::string& model) {
  if (const auto name = variable(run_name_variable); name && !requested) {
    requested = fmt::format("runs/{}-{}", *name, model);
  }
  const std::string stem = requested.value_or(fmt::format("runs/{}-{}", timestamp(), model));
  fs::path path = stem;
  for (int twin = 2; !create_folder(path, "--out") && !requested; ++twin) {
    path = fmt::format("{}-{}", stem, twin);
  }
  return path;
}

/// Says whose the weights are until the first checkpoint does.
fs::path recipe_file(const RunFolder& folder) { return folder.checkpoints() / "recipe.txt"; }

/// A config.yaml that a person wrote is about to be replaced by the run's own.
void set_aside_foreign_config(const RunFolder& folder, const EventSink& sink) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder.config(), ignored)) return;
  const Bytes text = read_file(folder.config(), Index{1} << 30, ErrorKind::usage);
  if (as_text(text).starts_with("# Residua ")) return;
  const fs::path copy = keep_original(folder.config());
  sink(event::Warning{fmt::format("{} now gets every option of the run; yours is kept as {}.",
                                  folder.config().string(), copy.filename().string())});
}

/// What a killed job left where the file system has no nameless files.
void remove_partial_files(const fs::path& folder) {
  for (const std::string& name : list_folder(folder).files) {
    std::error_code ignored;
    if (name.ends_with(".partial") && name.find(".safetensors.") != std::string::npos) {
      fs::remove(folder / name, ignored);
    }
  }
}

}  // namespace

fs::path RunFolder::checkpoint(Index step) const {
  return checkpoints() / fmt::format("step-{:09}.safetensors", step);
}

std::set<Index> checkpoint_steps(const RunFolder& folder) {
  std::set<Index> steps;
  if (std::error_code ignored; !fs::is_directory(folder.checkpoints(), ignored)) return steps;
  for (const std::string& name : list_folder(folder.checkpoints()).files) {
    const auto step = parse_integer(fs::path(name.substr(name.find('-') + 1)).stem().string());
    if (step && folder.checkpoint(*step).filename() == name) steps.insert(*step);
  }
  return steps;
}

std::string new_run_name() { return fmt::format("{}-{}", timestamp(), getpid()); }

ClaimedFolder::ClaimedFolder(const std::optional<std::string>& requested, const std::string& model,
                             const std::string& recipe, bool extend, const EventSink& sink)
    : folder_{create_run_folder(requested, model)}, notes_{recipe} {
  check_writable(folder_.last_weights(), "--out");
  lock();
  find_checkpoint(sink);
  check_recipe(recipe, extend);
  set_aside_foreign_config(folder_, sink);
  create_folder(folder_.checkpoints(), "--out");
  remove_partial_files(folder_.path);
  remove_partial_files(folder_.checkpoints());
  if (!checkpoint_) write_file_atomically(recipe_file(folder_), {recipe});
}

void ClaimedFolder::prune(Index step, Index kept) const {
  const std::set<Index> steps = checkpoint_steps(folder_);
  for (const Index other : std::views::reverse(steps)) {
    std::error_code ignored;
    if (other > step || kept-- <= 0) fs::remove(folder_.checkpoint(other), ignored);
  }
}

// Where the file system has no locks, it goes on without.
void ClaimedFolder::lock() {
  lock_ = Descriptor(open((folder_.path / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  // A job that was just killed may take a moment to let go.
  for (int tries = 0; flock(lock_.id(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 20) {
      fail_usage(
          "--out {}: another job is training there now. Wait for it, or choose another folder.",
          folder_.path.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

void ClaimedFolder::find_checkpoint(const EventSink& sink) {
  const std::set<Index> steps = checkpoint_steps(folder_);
  for (const Index step : std::views::reverse(steps)) {
    const auto damage = data_error_from([&] {
      // One that cannot be read just now is not damaged, and must not be passed over and deleted.
      const fs::path path = folder_.checkpoint(step);
      SafetensorsFile file(read_file(path, Index{64} << 30, ErrorKind::failure), path.string());
      notes_ = check_checkpoint(file);
      checkpoint_ = std::move(file);
    });
    if (!damage) return;
    if (step == *steps.begin()) {
      fail_data("{} No checkpoint is intact. Remove {} to start again, or choose another --out.",
                *damage, folder_.path.string());
    }
    sink(event::Warning{*damage + " Going back to the checkpoint before it."});
  }
}

void ClaimedFolder::check_recipe(const std::string& recipe, bool extend) const {
  std::error_code ignored;
  const bool has_weights =
      fs::exists(folder_.last_weights(), ignored) || fs::exists(folder_.best_weights(), ignored);
  if (!checkpoint_ && !has_weights) return;
  if (!checkpoint_ && !fs::exists(recipe_file(folder_), ignored)) {
    fail_usage("--out {}: already holds weights from another run. Choose another folder.",
               folder_.path.string());
  }
  const std::string earlier =
      checkpoint_
          ? notes_.recipe
          : std::string(as_text(read_file(recipe_file(folder_), Index{1} << 20, ErrorKind::usage)));
  if (const auto difference = extend ? first_difference(extensible_part(earlier), "there",
                                                        extensible_part(recipe), "now")
                                     : first_difference(earlier, "there", recipe, "now")) {
    fail_usage(
        "--out {}: already holds another run: {}. Choose another folder, or repeat its flags.",
        folder_.path.string(), *difference);
  }
}

}  // namespace residua
