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

}  // namespace residua
