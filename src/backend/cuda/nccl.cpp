#include "backend/cuda/nccl.h"

#include <exception>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "comm/world.h"

namespace residua::cuda {
namespace {

int nccl_type(DType type) {
  if (type == DType::f64) return NcclApi::f64;
  if (type == DType::f32) return NcclApi::f32;
  return type == DType::f16 ? NcclApi::f16 : NcclApi::bf16;
}

const char* remedy_for_a_fault() {
  if (variable("SLURM_GPUS_PER_TASK") || variable("SLURM_GPU_BIND")) {
    return "Slurm shows each task only its own GPU, which can break NCCL's peer access. Ask "
           "for --gpus-per-node in place of --gpus-per-task, or add --gpu-bind=none.";
  }
  return "Check the network and the other ranks; NCCL_DEBUG=INFO shows more.";
}

Launch nccl_launch(decltype(Launch::bind) bind) { return {{}, {}, 0, "NCCL", std::move(bind)}; }

}  // namespace

Nccl::Nccl(const NcclApi& api, std::unique_ptr<SideStream> side, World& world)
    : world_(world), api_(api), side_(std::move(side)) {
  communicator(1);
}

NcclApi::Communicator Nccl::communicator(int stride) {
  if (communicators_.contains(stride)) return communicators_[stride];
  NcclApi::UniqueId id{};
  if (world_.rank() < stride) check(api_.get_unique_id(&id), "making an identifier");
  world_.broadcast(std::as_writable_bytes(std::span(id.bytes)), world_.every(stride));
  const ActivityScope waiting(world_, Activity::waiting);
  NcclApi::Communicator joined = nullptr;
  check(api_.init_rank(&joined, world_.size() / stride, id, world_.rank() / stride),
        "connecting the ranks");
  return communicators_[stride] = joined;
}

// After a failure the communicators are not destroyed, since that could wait for ever for the other
// ranks. Even an abort can wait for them, so it gets a time limit.
Nccl::~Nccl() {
  if (aborted_.valid()) {
    aborted_.wait_for(std::chrono::seconds(10));
    return;
  }
  if (std::uncaught_exceptions() > 0) return;
  const ActivityScope waiting(world_, Activity::waiting);
  for (const auto& entry : communicators_) api_.destroy(entry.second);
}

Launch Nccl::lower(const Graph& graph, const op::StartAllReduce& op) {
  return nccl_launch([this, op, tensor = graph[op.x]](const Addresses& at, std::byte*) -> Kernel {
    auto start = [=, this, from = at[op.x], to = at[op.y],
                  ranks = communicator(static_cast<int>(op.rank_stride))] {
      check(api_.all_reduce(from, to, tensor.shape.elements(), nccl_type(tensor.type),
                            op.mean ? NcclApi::mean : NcclApi::sum, ranks, side_->fork()),
            "starting an all-reduce");
    };
    // NCCL sets up connections on the first call of each size, which must not happen while a graph
    // is being captured.
    const std::string key =
        fmt::format("{} {} {} {}", tensor.bytes(), nccl_type(tensor.type), op.mean, op.rank_stride);
    if (warmed_up_.insert(key).second) {
      const ActivityScope waiting(world_, Activity::waiting);
      start();
      side_->drain();
    }
    return start;
  });
}

Launch Nccl::lower(const Graph& graph, const op::AwaitAllReduces& op) {
  // Only the step's last wait is timed: an event between batch norm's passes would slow them.
  return nccl_launch(
      [this, timed = graph[op.result].persistent()](const Addresses&, std::byte*) -> Kernel {
        return [this, timed] { side_->rejoin(timed); };
      });
}

std::string Nccl::version() const {
  int code = 0;
  api_.get_version(&code);
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

void Nccl::check_for_faults() {
  for (auto entry = communicators_.begin(); fault_.empty() && entry != communicators_.end();
       ++entry) {
    int status = 0;
    check(api_.get_async_error(entry->second, &status), "asking for errors");
    if (status == 0 || status == NcclApi::in_progress) continue;
    fault_ = explain(status, "exchanging gradients");
    abort_in_background();
  }
  if (!fault_.empty()) fail("{}", fault_, Remedy("{}", remedy_for_a_fault()));
}

// Aborting stops the kernels at once, but then waits for the graphs that hold them, which this
// thread has yet to destroy. Each communicator has a thread, so that none waits behind another.
void Nccl::abort_in_background() {
  const auto done = std::shared_ptr<std::promise<void>>(new std::promise<void>, [](auto* promise) {
    promise->set_value();
    delete promise;
  });
  aborted_ = done->get_future();
  for (const auto& entry : communicators_)
    std::thread([done, abort = api_.abort, communicator = entry.second] {
      abort(communicator);
    }).detach();
}

std::string Nccl::explain(int status, const char* doing) const {
  const std::string_view detail = trim(api_.last_error(nullptr));
  return fmt::format("NCCL failed on rank {} while {}: {}{}.", world_.rank(), doing,
                     api_.error_text(status), detail.empty() ? "" : fmt::format(" ({})", detail));
}

void Nccl::check(int status, const char* doing) const {
  if (status != 0) fail("{}", explain(status, doing), Remedy("{}", remedy_for_a_fault()));
}

}  // namespace residua::cuda
