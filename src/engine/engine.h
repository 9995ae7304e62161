#pragma once

#include <array>
#include <span>

#include "backend/runtime.h"
#include "comm/world.h"
#include "engine/programs.h"

namespace residua {

[[nodiscard]] MixedTruth truth_in(const Batch& batch, Index slot);

/// What the host reads after a batch. It stays valid until the next results are awaited.
struct StepResults {
  /// Each image's loss, with its auxiliary heads' weighted losses. It is empty unless the pass
  /// trains.
  std::span<const float> losses = {};
  /// A row of outputs for each image. A training pass has them only if the spec counts hits.
  std::span<const float> logits = {};
  /// This is weight_decay / 2 * sum(w^2) from before the step, if the update measures it.
  double decay_loss = 0;

  /// Returns the weighted mean loss over `batch`, which the pass must have run on.
  [[nodiscard]] double loss(const Batch& batch) const;
};

/// Stands for results that have been requested and not yet awaited.
struct PendingResults {
  Pass pass;
  Readback* readback;
};

/// A network compiled for a device: one program for each pass, all over the same persistent
/// buffers, and the host's access to those. Once it is built, feeding and stepping allocate
/// nothing.
class Engine final : public OptimizerHost {
 public:
  /// Refuses a batch that cannot fit, before it allocates. `backend` and `network` must outlive the
  /// engine.
  Engine(Backend& backend, const Network& network, ProgramSpec spec);

  [[nodiscard]] const Network& network() const { return *network_; }
  [[nodiscard]] const ProgramSpec& spec() const { return spec_; }
  [[nodiscard]] Runtime& runtime() { return runtime_; }
  [[nodiscard]] const Program& program(Pass pass) const;
  [[nodiscard]] bool has(std::string_view buffer) const {
    return runtime_.memory().buffer_bytes.contains(buffer);
  }
  [[nodiscard]] World& world() const { return runtime_.backend().world(); }
  /// Only an engine that trains has an optimizer.
  [[nodiscard]] const Optimizer& optimizer() const { return *optimizer_; }
  /// Names the buffers that one step hands to the next and that all ranks hold alike.
  [[nodiscard]] std::vector<std::string_view> state_buffers() const;

  // These take effect in order with the steps, and may return before the device is done.
  void feed(const Batch& batch);
  /// Uploads only the targets and the images' weights, for a batch whose pixels have not changed.
  void feed_labels(const Batch& batch);
  /// Sets what a training step takes from its number, which counts from 0: the learning rate, the
  /// moving average's share, and the dropout keys of its first micro-batch.
  void prepare_step(Index step, double learning_rate);
  /// Draws the keys from which the device makes one micro-batch's masks. An image's key depends on
  /// the seed, the step and its place in the global batch, however that batch is divided.
  void draw_dropout_keys(Index step, Index micro_batch);
  void start(Pass pass) override { program(pass).replay(); }

  /// Asks for the results of the pass that was started last. The next batch may be fed meanwhile.
  /// If the back end queues its readbacks, that batch may also be started, and its results
  /// requested, before these are awaited.
  [[nodiscard]] PendingResults request_results(Pass pass);

  /// Waits for the pass that `pending` follows.
  [[nodiscard]] StepResults await_results(PendingResults pending);
  // These wait until the device has finished what was started.
  [[nodiscard]] StepResults results(Pass pass) { return await_results(request_results(pass)); }
  /// Counts the steps that changed nothing, because their gradients overflowed under loss scaling.
  [[nodiscard]] Index skipped_steps();

  void write(std::string_view buffer, Index offset, std::span<const float> values) override;
  void read(std::string_view buffer, Index offset, std::span<float> values) override;

 private:
  void write_scalar(std::string_view buffer, double value) override;
  void solve(std::span<SymmetricProblem> problems) override { runtime_.backend().solve(problems); }
  void run_long_work(const std::function<void()>& work) override;
  [[nodiscard]] Broadcast broadcast_within_blocks(Index length) override;

  void set_constants();
  void feed_pixels(const Batch& batch);
  void make_readbacks();

  const Network* network_;
  ProgramSpec spec_;
  std::vector<Pass> passes_;
  std::unique_ptr<Optimizer> optimizer_;
  Runtime runtime_;
  std::vector<double> head_weights_;
  std::vector<float> per_sample_;
  std::vector<float> targets_, target_weights_;
  std::vector<std::byte> converted_;
  /// For each segment of the flat buffers, the weight decay that counts in the loss.
  std::vector<double> decay_in_loss_;
  /// Each pair is used in turn, so that a request does not overwrite the results of the one before.
  std::array<std::unique_ptr<Readback>, 2> learning_results_, inference_results_;
  std::vector<float> losses_, logits_;
  std::vector<std::uint64_t> dropout_keys_;
};

}  // namespace residua
