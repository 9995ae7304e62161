#include "train/guarded_loader.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"

namespace residua {
namespace {

/// Tells whether a file may have been changed or removed after `since`. The nearest folder that is
/// left shows the time of a removal.
bool was_touched(const std::string& file, const timespec& since) {
  struct stat status{};
  std::filesystem::path path = std::filesystem::absolute(file);
  while (stat(path.c_str(), &status) != 0 && path.has_relative_path()) path = path.parent_path();
  return std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >
         std::pair(since.tv_sec, since.tv_nsec);
}

}  // namespace

GuardedLoader::GuardedLoader(const RunSetup& setup, bool training, FeatureCache& cache)
    : set_((training ? setup.data.train : setup.data.validation).value()),
      features_(cache.of_split(training)),
      fingerprint_(
          setup.identity.contents_of(training ? data_key::training : data_key::validation)),
      shape_(setup.card.preprocessing.batch_shape(setup.settings.batch.size)),
      decoding_(setup.card.preprocessing.decoding),
      max_bad_images_(if_set(setup.settings.loader.max_bad_images)
                          .value_or(default_max_bad_images(set_.size()))),
      touched_(set_.size()),
      loader_(set_, options_for(setup, training)) {
  if (features_ != nullptr) skipped_ = features_->skipped();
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

void GuardedLoader::refuse_vanished(Index image, const std::string& message) {
  // A lost mount changes no file's time, but takes the fingerprint's samples with it.
  if (estimate_lost_images(set_, fingerprint_) > 0 || has_lost_too_many(image))
    fail_data("the data has gone or changed while the run was reading it: {}", message);
}

// A pass over all files is slow, so it takes an unreadable image whose file was touched after the
// start, and that no earlier pass has seen so.
bool GuardedLoader::has_lost_too_many(Index unreadable) {
  if (!set_.file || touched_[unreadable] || !was_touched(set_.file(unreadable), started_))
    return false;
  Index lost = 0;
  for (Index image = 0; image < set_.size() && lost <= max_bad_images_; ++image) {
    const bool same_shard = image > 0 && set_.file(image) == set_.file(image - 1);
    touched_[image] = same_shard ? touched_[image - 1] : was_touched(set_.file(image), started_);
    if (touched_[image] && data_error_from([&] { std::ignore = set_.load(image, decoding_); }))
      ++lost;
  }
  return lost > max_bad_images_;
}

const Batch& GuardedLoader::load_or_throw(Index number) {
  return features_ != nullptr ? features_->load(number) : loader_.load(number);
}

const Batch& GuardedLoader::load(Index number) {
  if (blank_) return *blank_;
  try {
    const Batch& batch = load_or_throw(number);
    if (loader_.skipped().size() > skipped_.size()) skipped_ = loader_.skipped();
    return batch;
  } catch (const std::exception&) {
    failure_ = pack_result([]() -> std::string { throw; });
    return blank_.emplace(shape_, decoding_.type);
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
