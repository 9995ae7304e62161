#include "train/peak_batch.h"

#include <bit>

#include "base/text.h"

namespace residua {
namespace {

/// A larger batch spreads the fixed costs of a step, its launches and its update, over more images.
/// On a GPU those are about 1% of a step of 512 ImageNet images. A CPU only needs work for each
/// thread.
Index saturating_batch_size(const Job& job) {
  const Index images = job.backend->shares_host_memory()
                           ? std::max<Index>(32, 2 * Index{job.backend->info().threads})
                           : 512;
  const Shape image = job.network->image();
  return std::clamp<Index>(images * 224 * 224 / (image.h * image.w), 2, 4 * images);
}

/// A power of two, or one and a half times one, so that cuDNN's tiles come out whole.
Index round_down_batch(Index batch_size) {
  const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(batch_size)));
  return batch_size >= power + power / 2 ? power + power / 2 : power;
}

}  // namespace

Index peak_batch_size(const Job& job) {
  Index most = saturating_batch_size(job);
  if (job.data.train) {
    most = std::min(
        most, job.data.train->size() / (job.world->size() * job.config.accumulate.value_or(1)));
  }
  // Where nothing fits, the usual check of the smallest batch says so.
  Index own = std::max(
      largest_batch_that_fits(*job.backend, *job.network, job.program_spec(job.benchmark_passes()),
                              most, job.backend->available_bytes()),
      std::min<Index>(most, 2));
  for (const std::string& other : job.world->gather(std::to_string(own)))
    own = std::min(own, parse_integer(other).value());
  return round_down_batch(own);
}

}  // namespace residua
