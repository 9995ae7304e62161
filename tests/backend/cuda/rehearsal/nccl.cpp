// NCCL between processes, through files in a folder that the unique identifier names. It shares
// nothing with MPI, so ranks that disagree about their calls are found out.
#include <fmt/format.h>
#include <nccl.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "graph/elements.h"
#include "rehearsal/memory.h"
#include "rehearsal/streams.h"

using namespace rehearsal;
namespace fs = std::filesystem;

// NOLINTBEGIN(*-identifier-naming,*-inconsistent-declaration-parameter-name)
struct ncclComm {
  fs::path folder;
  int ranks, rank;
  Index finished = 0;
  bool posted = false;
  /// The calls that have been made outside a capture, which opens their connections.
  std::set<std::string> connected = {};
  /// Each piece of work that is queued or in a graph holds it.
  std::shared_ptr<int> use = std::make_shared<int>();
  std::atomic<bool> faulty = false, aborted = false;

  [[nodiscard]] fs::path file(Index collective, int of_rank) const {
    return folder / fmt::format("{}.{}", collective, of_rank);
  }
};

namespace {

using residua::DType;

struct AllReduce {
  ncclComm_t communicator;
  const void* from;
  void* to;
  Index count;
  DType type;
  bool mean;
  /// All ranks must have the same.
  std::string signature;

  /// False until every rank has posted its part.
  bool operator()() const {
    ncclComm& ranks = *communicator;
    if (ranks.aborted) return true;
    if (ranks.finished + 1 == control("NCCL_FAULT")) ranks.faulty = true;
    if (ranks.faulty) return false;
    if (!std::exchange(ranks.posted, true)) post();
    for (int rank = 0; rank < ranks.ranks; ++rank) {
      if (!fs::exists(ranks.file(ranks.finished, rank))) return false;
    }
    reduce();
    // Every rank has posted this one, and so is done with the one before.
    fs::remove(ranks.file(ranks.finished++ - 1, ranks.rank));
    ranks.posted = false;
    return true;
  }

  void post() const {
    const fs::path draft = communicator->file(-2, communicator->rank);
    expose(from);
    std::ofstream(draft) << signature
                         << std::string_view(static_cast<const char*>(from), count * size_of(type));
    fs::rename(draft, communicator->file(communicator->finished, communicator->rank));
  }

  void reduce() const {
    std::vector<double> sums(count);
    for (int rank = 0; rank < communicator->ranks; ++rank) {
      const std::string part =
          (std::ostringstream()
           << std::ifstream(communicator->file(communicator->finished, rank)).rdbuf())
              .str();
      demand(part.starts_with(signature),
             "all ranks make the same calls in the same order, all captured or none");
      for (Index i = 0; i < count; ++i) sums[i] += load_element(type, &part[signature.size()], i);
    }
    expose(to);
    for (Index i = 0; i < count; ++i)
      store_element(type, to, i, sums[i] / (mean ? communicator->ranks : 1));
  }
};

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error"
                                   : "an error";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  return control("NCCL_FAULT") ? "the rehearsal cut the link" : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (fs::temp_directory_path() / "nccl-XXXXXX").string().copy(id->internal, sizeof id->internal - 1);
  return mkdtemp(id->internal) == nullptr ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  const auto lock = enter();
  if (unless_capturing() != cudaSuccess) return ncclUnhandledCudaError;
  if (rank >= ranks || !fs::is_directory(id.internal)) return ncclInvalidArgument;
  *communicator = new ncclComm{id.internal, ranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  const auto lock = enter();
  demand(!communicator->aborted, "an aborted communicator is not used");
  const std::map<ncclDataType_t, DType> types{{ncclFloat16, DType::f16},
                                              {ncclBfloat16, DType::bf16},
                                              {ncclFloat32, DType::f32},
                                              {ncclFloat64, DType::f64}};
  if (!types.contains(type) || (operation != ncclSum && operation != ncclAvg))
    return ncclInvalidArgument;
  const Index bytes = static_cast<Index>(count) * size_of(types.at(type));
  demand(lies_in(Space::device, from, bytes) && lies_in(Space::device, to, bytes),
         "NCCL's buffers each lie in one allocation of the GPU");
  const std::string call =
      fmt::format("{} {} {}", count, static_cast<int>(type), static_cast<int>(operation));
  if (!stream->capture) communicator->connected.insert(call);
  demand(communicator->connected.contains(call), "a collective runs once before it is captured");

  const AllReduce work{communicator,
                       from,
                       to,
                       static_cast<Index>(count),
                       types.at(type),
                       operation == ncclAvg,
                       fmt::format("{} {}\n", call, stream->capture != nullptr)};
  return enqueue(stream, {.run = work, .pins = communicator->use}) == cudaSuccess
             ? ncclSuccess
             : ncclUnhandledCudaError;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* result) {
  demand(!communicator->aborted, "an aborted communicator is not used");
  *result = communicator->faulty ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

// It takes no lock, for the host may be blocked on the very work that this ends.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->aborted = true;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  const auto lock = enter();
  demand(communicator->use.use_count() == 1,
         "a communicator outlives its work and the graphs that hold it");
  delete communicator;
  return ncclSuccess;
}
// NOLINTEND(*-identifier-naming,*-inconsistent-declaration-parameter-name)
