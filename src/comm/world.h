#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/timeline.h"
#include "comm/bulletins.h"
#include "graph/tensor.h"

namespace residua {

inline constexpr double default_stall_timeout = 300;

/// Some of the ranks, numbered from 0 in their order. The default is all of them.
struct RankGroup {
  int handle = 0;
  /// Zero for all.
  int size = 0;
};

/// The processes of one job. Every rank must make the same collective calls in the same order, from
/// one thread. A single process is a world too, in which they cost nothing.
class World {
 public:
  [[nodiscard]] static World& alone();
  /// Joins the processes that a launcher started together with this one, if there are any. From
  /// then on, the job ends if a rank is lost or stuck for `stall_timeout` seconds.
  [[nodiscard]] static std::unique_ptr<World> join(double stall_timeout);

  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] bool leads() const { return rank_ == 0; }
  /// By rank.
  [[nodiscard]] const std::vector<std::string>& hosts() const { return hosts_; }
  /// The ranks on this host, in order.
  [[nodiscard]] std::vector<int> neighbours() const;
  /// Empty for a single process.
  [[nodiscard]] const std::string& mpi_library() const { return mpi_library_; }

  // Each gives this rank's group. The first call with an argument is collective.
  /// Runs of `length` consecutive ranks.
  [[nodiscard]] RankGroup block(int length);
  /// The ranks that are equal modulo `stride`.
  [[nodiscard]] RankGroup every(int stride);
  /// The `members` ranks that give the same colour. It is always collective, and a job has room for
  /// only a dozen.
  [[nodiscard]] RankGroup group(int colour, int members);

  /// Replaces floats of any type by their sum or mean over the ranks, on a thread of its own. The
  /// memory must be left alone until wait(). If a device is still delivering the values, the thread
  /// that reduces them first calls `await_values`.
  void start_reduce(void* values, Index count, DType type, bool mean, RankGroup group = {},
                    const std::function<void()>& await_values = {});
  void wait();
  /// Time spent in wait() so far, which includes waiting for slower ranks.
  [[nodiscard]] double waited_seconds() const { return waited_seconds_; }

  // These return when they are done.
  void sum(std::span<double> values);
  /// From the group's `root`-th rank.
  void broadcast(std::span<std::byte> bytes, RankGroup group = {}, int root = 0);
  [[nodiscard]] std::string broadcast(std::string text);
  /// Every rank gets every rank's.
  [[nodiscard]] std::vector<std::string> gather(const std::string& own);
  void barrier();

  /// Runs `work` on rank 0 and then on the others, which so find in the cache what it made.
  void leader_first(const std::function<void()>& work);
  /// Runs `work` on rank 0. Every rank gets its result, or its error.
  std::string on_leader(const std::function<std::string()>& work);

  [[nodiscard]] Bulletins& bulletins() { return bulletins_; }
  /// For this rank's judgement of the others.
  void set_stall_timeout(double seconds);
  /// Whether rank 0 is known to be waiting in end().
  [[nodiscard]] bool leader_has_ended();

  /// Waits for all ranks to end, and leaves MPI. `report` is told the job's error, on rank 0 only.
  /// Returns the job's exit code.
  [[nodiscard]] int end(const Ending& own, const std::function<void(const std::string&)>& report);

  /// Says what this rank is doing, for as long as it lives.
  class Doing {
   public:
    Doing(World& world, Activity activity);
    Doing(const Doing&) = delete;
    Doing& operator=(const Doing&) = delete;
    ~Doing();

   private:
    World& world_;
    Activity before_;
  };

  /// Starts recording, at the same moment on every rank.
  void start_timeline();
  /// Notes a span that ends now, if it is recording.
  void record(Timeline::Track track, const char* name, double seconds);
  /// Every rank's timeline, in Chrome's trace format.
  [[nodiscard]] std::string gather_timelines();

 private:
  class Link;

  void run(const std::function<int(const ResiduaMpi&)>& call, RankGroup group = {}, int root = 0);
  [[nodiscard]] RankGroup divide(int members, int stride);
  void require_groups() const;

  int rank_ = 0;
  std::vector<std::string> hosts_;
  std::string mpi_library_;
  double waited_seconds_ = 0;
  /// By size and stride.
  std::map<std::pair<int, int>, RankGroup> groups_;
  std::unique_ptr<Timeline> timeline_;
  Bulletins bulletins_;
  std::unique_ptr<Link> link_;
};

}  // namespace residua
