#include "train/guarded_loader.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"

namespace residua {
namespace {

/// Tells whether a folder or a shard has been removed, or a shard written to, after `since`. The
/// nearest folder that is left shows the time of a removal.
bool has_vanished(const std::filesystem::path& container, const timespec& since) {
  struct stat status{};
  std::filesystem::path path = std::filesystem::absolute(container);
  if (stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return false;
  while (stat(path.c_str(), &status) != 0 && path.has_relative_path()) path = path.parent_path();
  return std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >
         std::pair(since.tv_sec, since.tv_nsec);
}

}  // namespace

GuardedLoader::GuardedLoader(const RunSetup& setup, bool training)
    : set_((training ? setup.data.train : setup.data.validation).value()),
      fingerprint_(
          setup.identity.contents_of(training ? data_key::training : data_key::validation)),
      shape_(setup.card.preprocessing.batch_shape(setup.settings.batch.size)),
      loader_(set_, options_for(setup, training)) {
  // File times come from this clock, which lags the precise one.
  clock_gettime(CLOCK_REALTIME_COARSE, &started_);
}

LoaderOptions GuardedLoader::options_for(const RunSetup& setup, bool training) {
  LoaderOptions options = setup.loader_options(training);
  options.before_skipping = [this](Index image, const std::string& message) {
    refuse_vanished(image, message);
  };
  return options;
}

void GuardedLoader::refuse_vanished(Index image, const std::string& message) const {
  if ((set_.container && has_vanished(set_.container(image), started_)) ||
      estimate_lost_images(set_, fingerprint_) > 0) {
    fail_data("the data has gone or changed while the run was reading it: {}", message);
  }
}

const Batch& GuardedLoader::load(Index number) {
  if (blank_) return *blank_;
  try {
    const Batch& batch = loader_.load(number);
    if (loader_.skipped().size() > skipped_.size()) skipped_ = loader_.skipped();
    return batch;
  } catch (const std::exception&) {
    failure_ = pack_result([]() -> std::string { throw; });
    return blank_.emplace(shape_);
  }
}

Problem GuardedLoader::shared_failure(World& world) const {
  const std::vector<std::string> failures = world.gather(failure_);
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  require(first != failures.end(), "some rank has failed");
  Problem problem;
  try {
    unpack_result(*first);
  } catch (const Error& error) {
    problem = problem_of(error);
  }
  if (std::ranges::count(failures, "") == 0) return problem;
  const auto rank = first - failures.begin();
  return {
      problem.kind, {}, Wording("rank {} on {}: {}", rank, world.hosts()[rank], problem.message())};
}

}  // namespace residua
