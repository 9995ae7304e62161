// The loader keeps a ring of BatchBuilders, and a WorkQueue fills them for the batches after the
// one that was asked for. If the caller jumps to another batch, the work ahead is cancelled. A
// device's decoder has a second queue, of one thread, which takes each batch from the first.
//
// Work is started on at most ring_size - 1 builders. The remaining one holds the batch that was
// returned last, which a device may still be uploading and which must not be overwritten.
#include "data/loader.h"

#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "base/work_queue.h"
#include "data/batch_builder.h"

namespace residua {

class Loader::Ring {
 public:
  Ring(const ImageSet& set, LoaderOptions options)
      : options_(std::move(options)),
        set_(set),
        renderer_{options_.preprocessing, options_.augmentation},
        cache_(set, renderer_, is_synthetic(set) ? 0 : options_.cache_bytes),
        damage_(set.size(), options_.max_bad_images, options_.warn),
        queue_(options_.decode_ahead ? thread_count() : std::clamp(thread_count(), 2, 8)) {
    require(batches_per_epoch() > 0, "a set fills a batch");
    if (is_synthetic(set)) {
      const Shape shape = options_.preprocessing.batch_shape(options_.sharding.batch_size);
      synthetic_.assign(2, synthetic_batch(shape, 1, options_.seed + options_.sharding.rank,
                                           options_.preprocessing.decoding.type));
      for (Batch& batch : synthetic_) batch.same_pixels = true;
      return;
    }
    if (!renderer_.suits_device()) options_.decoder = nullptr;
    if (options_.decoder != nullptr) {
      require(options_.decode_ahead, "a device decodes ahead");
      decoder_queue_.emplace(1);
    }
    ResidentImages* resident = options_.image_store && renderer_.suits_device()
                                   ? &resident_.emplace(*options_.image_store, set.size())
                                   : nullptr;
    const BatchBuilder::Source source{&set,          &renderer_,       &cache_,
                                      options_.seed, options_.decoder, resident};
    builders_.reserve(ring_size);
    for (Index i = 0; i < ring_size; ++i)
      builders_.emplace_back(source, options_.sharding.batch_size);
  }

  [[nodiscard]] Index batches_per_epoch() const {
    return options_.sharding.batches_per_epoch(set_.size(), training());
  }

  const Batch& load(Index number) {
    if (!synthetic_.empty()) return load_synthetic(number);
    if (!ahead_.empty() && ahead_.front().number != number) {
      // The decoder goes first, because it may be waiting for the other queue.
      if (decoder_queue_) decoder_queue_->cancel_all();
      queue_.cancel_all();
      started_ -= std::ssize(ahead_);
      ahead_.clear();
    }
    // One builder still holds the batch before this one.
    for (Index next = number + std::ssize(ahead_); next < number + ring_size - 1; ++next) {
      if (next > number && !training() && next % batches_per_epoch() == 0) break;
      start(next);
    }
    const Pending pending = std::move(ahead_.front());
    ahead_.pop_front();
    BatchBuilder& builder = *pending.builder;
    WorkQueue& last_queue = decoder_queue_ ? *decoder_queue_ : queue_;
    const bool late = !last_queue.done(pending.ticket);
    if (late) options_.before_waiting();
    const Stopwatch clock;
    last_queue.wait(pending.ticket);
    if (!options_.decode_ahead) {
      parallel_parts(builder.pieces(), [&](Index piece) { builder.render(piece); });
    }
    if (late || !options_.decode_ahead) waited_seconds_ += idle_part_of(clock.seconds());
    for (const auto& [sample, message] : builder.finish()) {
      if (options_.before_skipping && !damage_.samples().contains(sample))
        options_.before_skipping(sample, message);
      damage_.note(sample, message);
    }
    if (decoder_queue_) watch_decoder(builder);
    return builder.batch();
  }

  [[nodiscard]] const DamageLog& damage() const { return damage_; }
  [[nodiscard]] double waited_seconds() const { return waited_seconds_; }

 private:
  struct Pending {
    Index number;
    BatchBuilder* builder;
    WorkQueue::Ticket ticket;
  };

  [[nodiscard]] bool training() const { return options_.augmentation && !options_.in_order; }

  /// Keeps the pixels but draws new labels, so that the loss cannot fall.
  const Batch& load_synthetic(Index number) {
    Batch& batch = synthetic_[started_++ % std::ssize(synthetic_)];
    Random random(options_.seed + options_.sharding.rank, Purpose::synthetic, number + 1);
    const Index first = options_.sharding.positions(number).begin;
    for (Index slot = 0; slot < batch.shape.n; ++slot) {
      batch.labels[slot] = static_cast<std::int32_t>(random.below(std::ssize(set_.classes)));
      batch.weights[slot] = training() || first + slot < set_.size() ? 1 : 0;
    }
    return batch;
  }

  [[nodiscard]] double idle_part_of(double seconds) const {
    return options_.device_idle_seconds ? std::min(seconds, options_.device_idle_seconds())
                                        : seconds;
  }

  void watch_decoder(const BatchBuilder& builder) {
    if (builder.decoder_lacked_memory() && !std::exchange(warned_of_memory_, true)) {
      options_.warn(
          "nvJPEG ran out of memory, so some images were decoded in another way. Their pixels "
          "differ slightly, and a repeated run may not match this one bit for bit.");
    }
    // The waits come in bursts, so they are judged over many batches.
    constexpr Index batches_to_judge = 20;
    if (!training() || warned_of_pace_ || ++delivered_ % batches_to_judge != 0) return;
    const double waited = waited_seconds_ - std::exchange(judged_waits_, waited_seconds_);
    warned_of_pace_ = waited > 0.1 * since_judging_.lap();
    if (!warned_of_pace_) return;
    options_.warn(
        "--decode gpu does not keep up, so the steps wait for their images. --decode cpu may be "
        "faster; residua data bench times each.");
  }

  void start(Index number) {
    const Index epoch = number / batches_per_epoch();
    if (training() && epoch != ordered_epoch_) {
      order_ = {};  // Free the old order first, to halve the peak memory.
      order_ = epoch_order(set_, options_.sampling, options_.seed, epoch);
      ordered_epoch_ = epoch;
    }
    BatchBuilder* builder = &builders_[started_++ % ring_size];
    builder->plan(epoch, options_.sharding.positions(number % batches_per_epoch()), order_);
    const auto work = options_.decode_ahead ? &BatchBuilder::render : &BatchBuilder::read;
    WorkQueue::Ticket ticket =
        queue_.submit(builder->pieces(), [=](Index piece) { (builder->*work)(piece); });
    if (decoder_queue_) {
      ticket = decoder_queue_->submit(1, [this, builder, rendered = ticket](Index /*piece*/) {
        queue_.wait(rendered);
        builder->decode_on_device();
      });
    }
    ahead_.push_back({number, builder, std::move(ticket)});
  }

  LoaderOptions options_;
  const ImageSet& set_;
  Renderer renderer_;
  ImageCache cache_;
  std::optional<ResidentImages> resident_;
  DamageLog damage_;
  /// A synthetic set has two batches here, used in turn, and no builders.
  std::vector<Batch> synthetic_;
  std::vector<BatchBuilder> builders_;
  std::deque<Pending> ahead_;
  Index started_ = 0;
  Index ordered_epoch_ = -1;
  std::vector<Index> order_;
  double waited_seconds_ = 0;
  // These serve watch_decoder().
  Index delivered_ = 0;
  double judged_waits_ = 0;
  Stopwatch since_judging_;
  bool warned_of_pace_ = false;
  bool warned_of_memory_ = false;
  /// The queues are declared last, so that their threads end before the members that they use are
  /// destroyed.
  WorkQueue queue_;
  std::optional<WorkQueue> decoder_queue_;
};

Loader::Loader(const ImageSet& set, LoaderOptions options)
    : ring_(std::make_unique<Ring>(set, std::move(options))) {}
Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

Index Loader::batches_per_epoch() const { return ring_->batches_per_epoch(); }
const Batch& Loader::load(Index number) { return ring_->load(number); }
const std::set<Index>& Loader::skipped() const { return ring_->damage().samples(); }
void Loader::check_skipped_in_all(Index count) const { ring_->damage().check_total(count); }
double Loader::waited_seconds() const { return ring_->waited_seconds(); }

}  // namespace residua
