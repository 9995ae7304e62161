#include "comm/world.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"
#include "comm/mpi_link.h"
#include "comm/timeline.h"
#include "graph/elements.h"

namespace residua {
namespace {

/// Large messages are split, because MPI counts in ints and the watchdog should not wait long for
/// one call.
constexpr Index max_bytes_per_call = Index{64} << 20;

template <DType type>
void add_narrow(const void* terms, void* sums, int count) {
  for (Index i = 0; i < count; ++i) {
    store_element(type, sums, i, load_element(type, sums, i) + load_element(type, terms, i));
  }
}

int sum_in_pieces(const ResiduaMpi& mpi, void* values, Index count, DType type) {
  const Index piece = max_bytes_per_call / size_of(type);
  for (Index done = 0; done < count; done += piece) {
    if (mpi.sum(static_cast<std::byte*>(values) + done * size_of(type),
                static_cast<int>(std::min(piece, count - done)), static_cast<int>(size_of(type)),
                type == DType::bf16 ? add_narrow<DType::bf16> : add_narrow<DType::f16>) != 0) {
      return 1;
    }
  }
  return 0;
}

}  // namespace

World::World() : hosts_{host_name()} {}

World& World::alone() {
  static World world;
  return world;
}

std::vector<int> World::neighbours() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (hosts_[rank] == hosts_[rank_]) ranks.push_back(rank);
  }
  return ranks;
}

int World::local_rank() const {
  return static_cast<int>(std::count(hosts_.begin(), hosts_.begin() + rank_, hosts_[rank_]));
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

std::unique_ptr<World> World::part(const std::vector<int>& members) {
  std::unique_ptr<World> made(new World);
  made->all_ = group(members.front(), static_cast<int>(members.size()));
  made->link_ = link_;
  made->mpi_library_ = mpi_library_;
  made->rank_ = static_cast<int>(std::ranges::find(members, rank_) - members.begin());
  made->hosts_.clear();
  for (const int member : members) made->hosts_.push_back(hosts_[member]);
  return made;
}

bool World::has_groups() const { return link_ == nullptr || link_->mpi.version > 1; }

void World::require_groups() const {
  if (has_groups()) return;
  fail_usage("this site's MPI module is too old for this.",
             Remedy("Build it again from this version's module.c."));
}

void World::start_reduce(void* values, Index count, DType type, bool mean, RankGroup group,
                         const std::function<void()>& await_values) {
  if (!link_) return;
  const int members = group.size > 0 ? group.size : size();
  link_->start(
      [=](const ResiduaMpi& mpi) {
        if (await_values) await_values();
        // The barrier sleeps while it waits for a slower rank, where the all-reduce would spin.
        if (mpi.meet() != 0) return 1;
        const Stopwatch clock;
        const int status = sum_in_pieces(mpi, values, count, type);
        for (Index i = 0; mean && i < count; ++i) {
          store_element(type, values, i, load_element(type, values, i) / members);
        }
        record_span(Track::communication, "all-reduce", clock.seconds());
        return status;
      },
      or_all(group));
}

void World::wait() {
  if (!link_) return;
  const ActivityScope waiting(*this, Activity::waiting);
  const Stopwatch clock;
  link_->wait();
  waited_seconds_ += clock.seconds();
  record_span(Track::steps, "wait for ranks", clock.seconds());
}

void World::run(const std::function<int(const ResiduaMpi&)>& call, RankGroup group, int root) {
  if (!link_) return;
  link_->start([&](const ResiduaMpi& mpi) { return mpi.meet() != 0 ? 1 : call(mpi); },
               or_all(group), root);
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
    const Index count = std::min(std::ssize(bytes), max_bytes_per_call);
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
  if (all_.size == 0) {
    run([&](const ResiduaMpi& mpi) {
      return mpi.gather(padded.data(), all.data(), static_cast<int>(longest));
    });
  } else {
    // A module's gather spans the whole job, so a part's members broadcast in turn.
    all.replace(rank_ * longest, longest, padded);
    for (int root = 0; root < size(); ++root)
      broadcast(std::as_writable_bytes(std::span(all).subspan(root * longest, longest)), {}, root);
  }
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
  on_leader(work);
  if (!leads()) work();
}

void World::on_leader(const std::function<void()>& work) {
  std::ignore = from_leader([&] {
    work();
    return std::string();
  });
}

std::string World::from_leader(const std::function<std::string()>& work) {
  if (!link_) return work();
  return unpack_result(broadcast(leads() ? pack_result(work) : ""));
}

ActivityScope::ActivityScope(World& world, Activity activity)
    : link_(world.link_), before_(link_ ? link_->watchdog.set_activity(activity) : activity) {}

ActivityScope::~ActivityScope() {
  if (link_) link_->watchdog.set_activity(before_);
}

}  // namespace residua
