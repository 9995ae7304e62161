#include "emulator/stand_in_nccl.h"

#include <unistd.h>

#include <cstring>
#include <utility>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "comm/world.h"

namespace residua::testing {
namespace {

using cuda::NcclApi;

struct Call {
  const void* from;
  void* to;
  Index count;
  DType type;
  bool mean;
  int rank_stride;
  std::string input;
};

void require_same_on_all(World& world, const std::string& own, const char* invariant) {
  require(std::ranges::count(world.gather(own), own) == world.size(), invariant);
}

struct StandInStream final : cuda::SideStream {
  explicit StandInStream(World& ranks) : world(ranks) {}

  [[nodiscard]] cuda::Stream fork() override {
    forked = true;
    return this;
  }

  void rejoin(bool /*timed*/) override {
    require(!calls.empty(), "only a stream that was forked is rejoined");
    for (const Call& call : std::exchange(calls, {})) {
      require_same_on_all(world,
                          fmt::format("{} {} {} {}", call.count, static_cast<int>(call.type),
                                      call.mean, call.rank_stride),
                          "all ranks make the same calls in the same order");
      require(std::memcmp(call.from, call.input.data(), call.input.size()) == 0,
              "an input is left alone until it is awaited");
      std::memcpy(call.to, call.input.data(), call.input.size());
      world.start_reduce(call.to, call.count, call.type, call.mean, world.every(call.rank_stride));
      world.wait();
    }
  }

  void drain() override { rejoin(false); }

  [[nodiscard]] double waited_seconds() const override { return 0; }

  World& world;
  bool forked = false;
  std::vector<Call> calls;
};

World*& joining_world() {
  static World* world = nullptr;
  return world;
}

int get_unique_id(NcclApi::UniqueId* id) {
  std::to_string(getpid()).copy(id->bytes.data(), id->bytes.size());
  return 0;
}

int join(NcclApi::Communicator* communicator, int ranks, NcclApi::UniqueId id, int rank) {
  World& world = *joining_world();
  const int stride = world.size() / ranks;
  require(rank == world.rank() / stride && id.bytes[0] != 0, "a rank knows its place");
  const std::string own(id.bytes.begin(), id.bytes.end());
  const std::vector<std::string> all = world.gather(own);
  require(std::ranges::count(all, own) == ranks && all[world.rank() % stride] == own,
          "a group's ranks, and no others, have its first rank's identifier");
  *communicator = new int(stride);
  return 0;
}

int all_reduce(const void* from, void* to, std::size_t count, int type, int operation,
               NcclApi::Communicator communicator, cuda::Stream stream) {
  auto& side = *static_cast<StandInStream*>(stream);
  require(std::exchange(side.forked, false), "each call waits for the main stream");
  const DType element =
      std::map<int, DType>{{6, DType::f16}, {7, DType::f32}, {8, DType::f64}, {9, DType::bf16}}.at(
          type);
  side.calls.push_back({from, to, static_cast<Index>(count), element, operation == 4,
                        *static_cast<int*>(communicator),
                        std::string(static_cast<const char*>(from), count * size_of(element))});
  return 0;
}

}  // namespace

std::unique_ptr<cuda::Nccl> make_stand_in_nccl(World& world) {
  joining_world() = &world;

  const NcclApi api{[](int*) { return 0; },
                    [](int) { return "an error"; },
                    get_unique_id,
                    join,
                    all_reduce,
                    [](NcclApi::Communicator communicator) {
                      delete static_cast<int*>(communicator);
                      return 0;
                    },
                    [](NcclApi::Communicator, int* status) { return *status = 0; },
                    [](NcclApi::Communicator) { return ""; },
                    [](NcclApi::Communicator) { return 0; }};
  return std::make_unique<cuda::Nccl>(api, std::make_unique<StandInStream>(world), world);
}

}  // namespace residua::testing
