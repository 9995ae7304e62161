#include "data/damage_log.h"

#include "base/error.h"

namespace residua {

void DamageLog::note(Index sample, const std::string& message) {
  if (!samples_.insert(sample).second) return;
  if (std::ssize(samples_) == set_size_) fail_data("{}", message);
  if (std::ssize(samples_) > limit_) {
    fail_data("{} Or raise --max-bad-images, now {}, to skip it.", message, limit_);
  }
  warn_("skipping " + message);
}

void DamageLog::check_total(Index count) const {
  if (count <= limit_ && count < set_size_) return;
  fail_data("{} of {} images could not be read.", count, set_size_,
            Remedy("Find them with data check, or raise --max-bad-images, now {}.", limit_));
}

}  // namespace residua
