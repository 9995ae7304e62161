#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "comm/heartbeat.h"
#include "graph/tensor.h"

namespace residua {

class MpiLink;

/// An MPI communicator: some of the ranks, numbered from 0 in their order. The default is all.
struct RankGroup {
  int handle = 0;
  /// This is 0 for the group of all ranks.
  int size = 0;
};

/// The collective operations among a job's ranks. Every rank must make the same calls in the same
/// order, from one thread. A single process is a world too, in which they cost nothing.
class World {
 public:
  /// Returns the world of a process that works by itself. A RankSession holds that of an MPI job.
  [[nodiscard]] static World& alone();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] bool leads() const { return rank_ == 0; }
  /// Returns each rank's host name.
  [[nodiscard]] const std::vector<std::string>& hosts() const { return hosts_; }
  /// Returns the ranks on this host, in order.
  [[nodiscard]] std::vector<int> neighbours() const;
  /// Returns this rank's index among those on its host.
  [[nodiscard]] int local_rank() const;
  /// Returns the MPI library's name and version, which is empty for a single process.
  [[nodiscard]] const std::string& mpi_library() const { return mpi_library_; }

  /// Returns false for a site's MPI module that is too old to split the ranks.
  [[nodiscard]] bool has_groups() const;
  // These split the ranks into groups, and return the one that this rank is in. For the first two,
  // only the first call with a given argument is collective.
  /// Makes groups of `length` consecutive ranks.
  [[nodiscard]] RankGroup block(int length);
  /// Makes groups of the ranks that are equal modulo `stride`.
  [[nodiscard]] RankGroup every(int stride);
  /// Makes a group of the `members` ranks that give the same colour, as MPI_Comm_split does. A job
  /// has room for only a dozen such splits.
  [[nodiscard]] RankGroup group(int colour, int members);

  /// Returns a world of only the `members` ranks, which must list this one, in order. It is
  /// collective, and counts as a split. Its collectives must not overlap those of this world.
  [[nodiscard]] std::unique_ptr<World> part(const std::vector<int>& members);

  /// Starts an all-reduce of floats of any type, in place, on the MPI thread. The memory must be
  /// left alone until wait(). If a device is still delivering the values, that thread first calls
  /// `await_values`.
  void start_reduce(void* values, Index count, DType type, bool mean, RankGroup group = {},
                    const std::function<void()>& await_values = {});
  void wait();
  /// Returns the time spent in wait() so far, which includes waiting for slower ranks.
  [[nodiscard]] double waited_seconds() const { return waited_seconds_; }

  // These block until they are done.
  void sum(std::span<double> values);
  /// `root` counts within the group.
  void broadcast(std::span<std::byte> bytes, RankGroup group = {}, int root = 0);
  [[nodiscard]] std::string broadcast(std::string text);
  /// Gives every rank the texts of all ranks, as MPI_Allgatherv does.
  [[nodiscard]] std::vector<std::string> gather(const std::string& own);
  void barrier();

  /// Runs `work` on rank 0 and then on the others, which find in the cache what rank 0 made.
  void leader_first(const std::function<void()>& work);
  /// Runs `work` on rank 0. If it throws, every rank throws that error.
  void on_leader(const std::function<void()>& work);
  /// Does the same, and returns the result of `work` on every rank.
  [[nodiscard]] std::string from_leader(const std::function<std::string()>& work);

 private:
  friend class ActivityScope;
  friend class RankSession;

  World();

  void run(const std::function<int(const ResiduaMpi&)>& call, RankGroup group = {}, int root = 0);
  [[nodiscard]] RankGroup divide(int members, int stride);
  void require_groups() const;
  [[nodiscard]] RankGroup or_all(RankGroup group) const { return group.size > 0 ? group : all_; }

  /// This is null for a single process.
  MpiLink* link_ = nullptr;
  /// The communicator of all this world's ranks.
  RankGroup all_;
  int rank_ = 0;
  std::vector<std::string> hosts_;
  std::string mpi_library_;
  double waited_seconds_ = 0;
  /// The key is a group's size and stride.
  std::map<std::pair<int, int>, RankGroup> groups_;
};

/// Tells the watchdog what this rank is doing while the object lives, so that it can tell a stalled
/// step from work that may take any time.
class ActivityScope {
 public:
  ActivityScope(World& world, Activity activity);
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;
  ~ActivityScope();

 private:
  MpiLink* link_;
  Activity before_;
};

}  // namespace residua
