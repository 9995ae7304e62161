#include "engine/engine.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"
#include "data/sampler.h"
#include "graph/buffers.h"
#include "graph/elements.h"

namespace residua {
namespace {

Runtime compile(Backend& backend, const Network& network, const ProgramSpec& spec) {
  check_fits(backend, network, spec, backend.available_bytes());
  return {backend, build_graphs(network, spec)};
}

/// The result is never zero, so that a batch of only damaged images is a step without a gradient.
float total_weight(const Batch& batch) {
  const float total = std::accumulate(batch.weights.begin(), batch.weights.end(), 0.0F);
  return total > 0 ? total : 1;
}

/// Converts elements of `type` to floats, and returns the address after the last.
const std::byte* load_floats(DType type, const std::byte* bytes, std::span<float> values) {
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(load_element(type, bytes, i));
  return bytes + std::ssize(values) * size_of(type);
}

bool learns(Pass pass) { return pass != Pass::inference && pass != Pass::calibration; }

}  // namespace

MixedTruth truth_in(const Batch& batch, Index slot) {
  const Partner& partner = batch.partners[slot];
  return {
      {batch.labels[slot], batch.targets[slot]}, {partner.label, partner.targets}, partner.share};
}

double StepResults::loss(const Batch& batch) const {
  return std::inner_product(losses.begin(), losses.end(), batch.weights.begin(), 0.0) /
         total_weight(batch);
}

Engine::Engine(Backend& backend, const Network& network, ProgramSpec spec)
    : network_(&network),
      spec_(std::move(spec)),
      passes_(spec_.all_passes(network)),
      optimizer_(spec_.optimizer(network)),
      runtime_(compile(backend, network, spec_)),
      head_weights_(network.head_weights()),
      per_sample_(spec_.batch_size * head_weights_.size()),
      targets_(spec_.trains() ? spec_.batch_size * network.classes() : 0),
      target_weights_(targets_.size()),
      losses_(per_sample_.size()),
      logits_(spec_.batch_size * network.output().elements()),
      dropout_keys_(has(buffer::dropout_keys) ? spec_.batch_size : 0) {
  if (spec_.trains()) set_constants();
  make_readbacks();
}

// The ranges are copied one after another, and await_results() takes them apart in this order.
void Engine::make_readbacks() {
  const auto range = [&](std::string_view buffer, std::size_t count, DType type) {
    const Index bytes = static_cast<Index>(count) * size_of(type);
    return DeviceRange(runtime_.locate(buffer, 0, bytes), bytes);
  };
  const DeviceRange logits =
      range(buffer::logits, logits_.size(), activation_type(spec_.precision));
  for (auto& readback : inference_results_) readback = runtime_.backend().make_readback({logits});
  if (!spec_.trains()) return;
  std::vector ranges{range(buffer::losses, losses_.size(), master_type(spec_.precision))};
  if (spec_.counts_hits) ranges.push_back(logits);
  if (!decay_in_loss_.empty())
    ranges.push_back(range(buffer::parameter_squares, decay_in_loss_.size(), DType::f64));
  for (auto& readback : learning_results_) readback = runtime_.backend().make_readback(ranges);
}

void Engine::set_constants() {
  static_assert(op::LossScaleField::scale == 0);
  const std::vector<double> segments = optimizer_->segment_table();
  runtime_.upload(buffer::segments, 0, segments.data(), std::ssize(segments) * size_of(DType::f64));
  if (has(buffer::loss_scale)) write_scalar(buffer::loss_scale, spec_.update.loss_scale);
  if (spec_.update.measures_parameters) decay_in_loss_ = optimizer_->decay_in_loss();
  optimizer_->initialize(*this);
}

std::vector<std::string_view> Engine::state_buffers() const {
  return optimizer_ ? optimizer_->state_buffers()
                    : std::vector{buffer::parameters, buffer::statistics};
}

void Engine::run_long_work(const std::function<void()>& work) {
  const ActivityScope working(world(), Activity::unbounded);
  work();
}

OptimizerHost::Broadcast Engine::broadcast_within_blocks(Index length) {
  return
      [this, group = world().block(static_cast<int>(length))](std::span<float> values, Index root) {
        world().broadcast(std::as_writable_bytes(values), group, static_cast<int>(root));
      };
}

const Program& Engine::program(Pass pass) const {
  return runtime_.program(std::ranges::find(passes_, pass) - passes_.begin());
}

void Engine::feed(const Batch& batch) {
  feed_pixels(batch);
  feed_labels(batch);
}

void Engine::feed_labels(const Batch& batch) {
  if (!spec_.trains()) return;
  // The divisor is the nominal global batch. The sum of this batch's weights would differ between
  // ranks where an image is damaged, and their gradients would then not add up to a mean.
  const auto total = static_cast<float>(spec_.batch_size * spec_.parallel.ranks *
                                        spec_.parallel.batches_per_update) /
                     static_cast<float>(spec_.loss_factor);
  const Index classes = network_->classes();
  for (Index n = 0; n < spec_.batch_size; ++n) {
    for (std::size_t head = 0; head < head_weights_.size(); ++head) {
      per_sample_[head * spec_.batch_size + n] =
          static_cast<float>(head_weights_[head]) * batch.weights[n] / total;
    }
    spec_.objective.write_targets(truth_in(batch, n), spec_.targets,
                                  std::span(targets_).subspan(n * classes, classes),
                                  std::span(target_weights_).subspan(n * classes, classes));
  }
  write(buffer::sample_weights, 0, per_sample_);
  write(buffer::targets, 0, targets_);
  if (has(buffer::target_weights)) write(buffer::target_weights, 0, target_weights_);
}

void Engine::feed_pixels(const Batch& batch) {
  const bool takes_features =
      std::holds_alternative<layer::Features>(network_->nodes().front().layer);
  require(
      batch.pixel_type == (takes_features ? activation_type(spec_.precision) : spec_.pixel_type),
      "a batch has the programs' type of pixel");
  std::byte* pixels = runtime_.locate(buffer::pixels, 0, std::ssize(batch.pixels));
  // One copy of the whole batch costs less than one for each run of the host's slots.
  if (std::ssize(batch.on_device) < batch.shape.n)
    runtime_.backend().upload(pixels, batch.pixels.data(), std::ssize(batch.pixels));
  if (!batch.on_device.empty()) batch.store->crop(batch.on_device, pixels);
}

void Engine::prepare_step(Index step, double learning_rate) {
  write_scalar(buffer::learning_rate, learning_rate);
  if (spec_.update.average_decay)
    write_scalar(buffer::average_share, spec_.update.average_share(step));
  draw_dropout_keys(step, 0);
}

void Engine::draw_dropout_keys(Index step, Index micro_batch) {
  if (dropout_keys_.empty()) return;
  const BatchSharding sharding{spec_.batch_size, spec_.parallel.rank, spec_.parallel.ranks};
  Index place = sharding.positions(micro_batch).begin;
  for (std::uint64_t& key : dropout_keys_)
    key = Random(spec_.seed, Purpose::dropout, step, place++).bits();
  static_assert(sizeof(formula::ImageKey) == sizeof(std::uint64_t));
  runtime_.upload(buffer::dropout_keys, 0, dropout_keys_.data(),
                  std::ssize(std::as_bytes(std::span(dropout_keys_))));
}

void Engine::write_scalar(std::string_view buffer, double value) {
  const DType type = master_type(spec_.precision);
  double stored = 0;
  store_element(type, &stored, 0, value);
  runtime_.upload(buffer, 0, &stored, size_of(type));
}

PendingResults Engine::request_results(Pass pass) {
  auto& pair = learns(pass) ? learning_results_ : inference_results_;
  std::swap(pair[0], pair[1]);
  pair[0]->start();
  return {pass, pair[0].get()};
}

StepResults Engine::await_results(PendingResults pending) {
  const Pass pass = pending.pass;
  const std::byte* next = pending.readback->wait();
  StepResults results;
  if (learns(pass)) {
    next = load_floats(master_type(spec_.precision), next, losses_);
    for (Index i = spec_.batch_size; i < std::ssize(losses_); ++i) {
      losses_[i % spec_.batch_size] +=
          static_cast<float>(head_weights_[i / spec_.batch_size]) * losses_[i];
    }
    results.losses = std::span(losses_).first(spec_.batch_size);
  }
  if (!learns(pass) || spec_.counts_hits) {
    next = load_floats(activation_type(spec_.precision), next, logits_);
    results.logits = logits_;
  }
  for (Index s = 0; pass == Pass::training && s < std::ssize(decay_in_loss_); ++s)
    results.decay_loss += load_as<double>(next, s) * decay_in_loss_[s];
  results.decay_loss /= 2 * spec_.loss_factor;
  return results;
}

Index Engine::skipped_steps() {
  std::array<float, 1> skipped{};
  if (has(buffer::loss_scale)) {
    read(buffer::loss_scale, op::LossScaleField::skipped_steps, skipped);
  }
  return static_cast<Index>(skipped[0]);
}

void Engine::write(std::string_view buffer, Index offset, std::span<const float> values) {
  const DType type = master_type(spec_.precision);
  const void* source = values.data();
  if (type != DType::f32) {
    converted_.resize(values.size() * size_of(type));
    for (Index i = 0; i < std::ssize(values); ++i) {
      store_element(type, converted_.data(), i, values[i]);
    }
    source = converted_.data();
  }
  runtime_.upload(buffer, offset * size_of(type), source, std::ssize(values) * size_of(type));
}

void Engine::read(std::string_view buffer, Index offset, std::span<float> values) {
  const DType type = master_type(spec_.precision);
  const Index bytes = std::ssize(values) * size_of(type);
  if (type == DType::f32) {
    runtime_.download(buffer, offset * size_of(type), values.data(), bytes);
    return;
  }
  converted_.resize(bytes);
  runtime_.download(buffer, offset * size_of(type), converted_.data(), bytes);
  load_floats(type, converted_.data(), values);
}

}  // namespace residua
