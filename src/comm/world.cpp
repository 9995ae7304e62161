#include "comm/world.h"

#include <algorithm>
#include <cstdlib>

#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "comm/mpi_loader.h"
#include "comm/watchdog.h"
#include "graph/elements.h"

namespace residua {
namespace {

/// MPI counts in ints, and a watchdog should not wait long for one call.
constexpr Index most_bytes_a_call = Index{64} << 20;

template <DType type>
void add_narrow(const void* terms, void* sums, int count) {
  for (Index i = 0; i < count; ++i) {
    store_element(type, sums, i, load_element(type, sums, i) + load_element(type, terms, i));
  }
}

int sum_in_pieces(const ResiduaMpi& mpi, void* values, Index count, DType type) {
  const Index piece = most_bytes_a_call / size_of(type);
  for (Index done = 0; done < count; done += piece) {
    if (mpi.sum(static_cast<std::byte*>(values) + done * size_of(type),
                static_cast<int>(std::min(piece, count - done)), static_cast<int>(size_of(type)),
                type == DType::bf16 ? add_narrow<DType::bf16> : add_narrow<DType::f16>) != 0) {
      return 1;
    }
  }
  return 0;
}

std::string first_line_of(std::string_view text) {
  std::string line(text.substr(0, text.find_first_of("\n,")));
  std::ranges::replace(line, '\t', ' ');
  const auto repeats =
      std::ranges::unique(line, [](char a, char b) { return a == ' ' && b == ' '; });
  line.erase(repeats.begin(), repeats.end());
  return line;
}

}  // namespace

/// MPI, the one thread that makes its collective calls, and the watchdog over them.
class World::Link {
 public:
  Link(const LaunchEnvironment& launch, double timeout, Bulletins& bulletins)
      : mpi(load_mpi(launch)), watchdog(mpi, launch, timeout, bulletins) {}

  /// Blocking calls on a thread of our own progress while we compute, which MPI's others may not.
  void start(std::function<int(const ResiduaMpi&)> call, RankGroup group = {}, int root = 0) {
    last_ = queue_.submit(1, [this, group, root, call = std::move(call)](Index) {
      if (mpi.version > 1) mpi.select(group.handle, root);
      if (call(mpi) != 0) watchdog.give_up();
    });
  }

  void wait() {
    if (last_) queue_.wait(last_);
  }

  const ResiduaMpi& mpi;
  Watchdog watchdog;

 private:
  WorkQueue queue_{1};
  WorkQueue::Ticket last_;
};

World::World() : hosts_{host_name()} {}
World::~World() = default;

World& World::alone() {
  static World world;
  return world;
}

std::unique_ptr<World> World::join(double stall_timeout) {
  auto world = std::make_unique<World>();
  const std::optional<LaunchEnvironment> launch = find_launch_environment();
  if (!launch) return world;
  if (!launch->refusal.empty()) fail_usage("{}", launch->refusal);
  setenv("MPICH_MAX_THREAD_SAFETY", "multiple", /*replace=*/0);  // For Cray's.
  world->link_ = std::make_unique<Link>(*launch, stall_timeout, world->bulletins_);
  int size = 0;
  int threaded = 0;
  int status = 0;
  world->link_->start([&](const ResiduaMpi& mpi) {
    status = mpi.start(&world->rank_, &size, &threaded);
    world->mpi_library_ = first_line_of(mpi.library());
    return 0;
  });
  world->link_->wait();
  const std::string& library = world->mpi_library_;
  if (status != 0) fail("{} did not start. Check that a plain MPI program runs here.", library);
  if (size != launch->size.value_or(size) || (size == 1 && launch->rank > 0)) {
    fail_usage(
        "{} started several processes, but {} cannot join them, so each would train a model of its "
        "own. Use that MPI's own launcher, or name the launcher's libmpi in RESIDUA_MPI_LIBRARY.",
        launch->launcher, library);
  }
  if (threaded == 0) fail_usage("{} lacks MPI_THREAD_MULTIPLE. Use a build that has it.", library);

  world->hosts_.resize(size);
  world->hosts_ = world->gather(host_name());
  std::vector<std::string> names;
  for (const std::string& host : world->hosts_) {
    names.push_back(fmt::format("rank {} on {}", names.size(), host));
  }
  world->link_->watchdog.begin_heartbeats(world->rank_, names);
  return world;
}

std::vector<int> World::neighbours() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (hosts_[rank] == hosts_[rank_]) ranks.push_back(rank);
  }
  return ranks;
}

RankGroup World::block(int length) { return divide(length, 1); }

RankGroup World::every(int stride) { return divide(size() / stride, stride); }

RankGroup World::divide(int members, int stride) {
  if (members == size()) return {};
  const auto [known, added] = groups_.try_emplace({members, stride});
  if (added) known->second = group(stride > 1 ? rank_ % stride : rank_ / members, members);
  return known->second;
}

RankGroup World::group(int colour, int members) {
  require_groups();
  RankGroup made{0, members};
  run([&](const ResiduaMpi& mpi) { return mpi.divide(colour, &made.handle); });
  return made;
}

void World::require_groups() const {
  if (!link_ || link_->mpi.version > 1) return;
  fail_usage(
      "this site's MPI module is too old for this. Build it again from this version's module.c.");
}

void World::start_reduce(void* values, Index count, DType type, bool mean, RankGroup group,
                         const std::function<void()>& await_values) {
  if (!link_) return;
  const int members = group.size > 0 ? group.size : size();
  link_->start(
      [=, this](const ResiduaMpi& mpi) {
        if (await_values) await_values();
        // Inside the sum, MPI would spin while it waits for a slower rank.
        if (mpi.meet() != 0) return 1;
        const Stopwatch clock;
        const int status = sum_in_pieces(mpi, values, count, type);
        for (Index i = 0; mean && i < count; ++i) {
          store_element(type, values, i, load_element(type, values, i) / members);
        }
        record(Timeline::Track::communication, "all-reduce", clock.seconds());
        return status;
      },
      group);
}

void World::wait() {
  if (!link_) return;
  const Doing waiting(*this, Activity::waiting);
  const Stopwatch clock;
  link_->wait();
  waited_seconds_ += clock.seconds();
  record(Timeline::Track::steps, "wait for ranks", clock.seconds());
}

void World::run(const std::function<int(const ResiduaMpi&)>& call, RankGroup group, int root) {
  if (!link_) return;
  link_->start([&](const ResiduaMpi& mpi) { return mpi.meet() != 0 ? 1 : call(mpi); }, group, root);
  wait();
}

void World::sum(std::span<double> values) {
  run([&](const ResiduaMpi& mpi) {
    return sum_in_pieces(mpi, values.data(), std::ssize(values), DType::f64);
  });
}

void World::broadcast(std::span<std::byte> bytes, RankGroup group, int root) {
  if (root != 0) require_groups();
  while (!bytes.empty()) {
    const Index count = std::min(std::ssize(bytes), most_bytes_a_call);
    run([&](const ResiduaMpi& mpi) { return mpi.broadcast(bytes.data(), static_cast<int>(count)); },
        group, root);
    bytes = bytes.subspan(count);
  }
}

std::string World::broadcast(std::string text) {
  std::size_t length = text.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)));
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

std::vector<std::string> World::gather(const std::string& own) {
  if (!link_) return {own};
  std::vector<double> lengths(size());
  lengths[rank_] = static_cast<double>(own.size());
  sum(lengths);
  const auto longest = static_cast<std::size_t>(std::ranges::max(lengths));
  std::string padded = own;
  padded.resize(longest);
  std::string all(longest * size(), '\0');
  run([&](const ResiduaMpi& mpi) {
    return mpi.gather(padded.data(), all.data(), static_cast<int>(longest));
  });
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (const double length : lengths) {
    texts.push_back(all.substr(texts.size() * longest, static_cast<std::size_t>(length)));
  }
  return texts;
}

void World::barrier() {
  run([](const ResiduaMpi& /*mpi*/) { return 0; });
}

void World::leader_first(const std::function<void()>& work) {
  on_leader([&] {
    work();
    return std::string();
  });
  if (!leads()) work();
}

std::string World::on_leader(const std::function<std::string()>& work) {
  if (!link_) return work();
  // The first byte is the kind of error, or 0.
  std::string result;
  try {
    if (leads()) result = '\0' + work();
  } catch (const Error& error) {
    result = static_cast<char>(error.kind()) + std::string(error.what());
  }
  result = broadcast(std::move(result));
  if (result.front() != '\0') throw Error(static_cast<ErrorKind>(result.front()), result.substr(1));
  return result.erase(0, 1);
}

void World::set_stall_timeout(double seconds) {
  if (link_) link_->watchdog.set_timeout(seconds);
}

bool World::leader_has_ended() { return link_ && link_->watchdog.leader_has_ended(); }

int World::end(const Ending& own, const std::function<void(const std::string&)>& report) {
  const Ending ending = link_ ? link_->watchdog.end(own) : own;
  if (!ending.error.empty()) report(ending.error);
  if (link_) {
    link_->start([](const ResiduaMpi& mpi) {
      mpi.finish();
      return 0;
    });
    link_->wait();
    link_.reset();
  }
  return ending.code;
}

World::Doing::Doing(World& world, Activity activity)
    : world_(world),
      before_(world.link_ ? world.link_->watchdog.set_activity(activity) : activity) {}

World::Doing::~Doing() {
  if (world_.link_) world_.link_->watchdog.set_activity(before_);
}

void World::start_timeline() {
  barrier();
  timeline_ = std::make_unique<Timeline>();
}

void World::record(Timeline::Track track, const char* name, double seconds) {
  if (timeline_) timeline_->record(track, name, seconds);
}

std::string World::gather_timelines() {
  // Only rank 0 keeps them, a piece of each at a time, since all together may be large.
  constexpr std::size_t piece = std::size_t{256} << 10U;
  const std::string own = timeline_->as_events(rank_);
  timeline_.reset();
  std::vector<std::string> events(size());
  for (std::size_t at = 0, arrived = 1; arrived > 0; at += piece) {
    const std::vector<std::string> pieces = gather(own.substr(std::min(at, own.size()), piece));
    arrived = 0;
    for (int rank = 0; rank < size(); ++rank) {
      arrived += pieces[rank].size();
      if (leads()) events[rank] += pieces[rank];
    }
  }
  for (int rank = 0; rank < size(); ++rank) {
    std::string host = printable(hosts_[rank]);
    std::erase_if(host, [](char letter) { return letter == '"' || letter == '\\'; });
    events[rank] += fmt::format(
        R"({{"ph":"M","name":"process_name","pid":{0},"args":{{"name":"rank {0} on {1}"}}}})", rank,
        host);
  }
  return fmt::format("{{\"schema_version\":1,\"traceEvents\":[\n{}\n]}}\n",
                     residua::join(events, ",\n"));
}

}  // namespace residua
