#include "base/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <ctime>
#include <optional>
#include <utility>

#include "base/affinity.h"
#include "base/override.h"
#include "base/team.h"

namespace residua {
namespace {

/// What a thread knows of the pool that it leads or helps.
struct PoolState {
  Team team;
  std::vector<int> processors;
  CriticalPath* model = nullptr;
  int index = 0;
  bool holds_threads = false;
  bool in_part = false;
};

PoolState& pool_state() {
  thread_local PoolState state;
  return state;
}

double thread_processor_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

/// Calls `work` as the leader of a team, whose helpers are the rest of one OpenMP region.
void lead_team(PartWork work, bool pinned) {
  PoolState& leader = pool_state();
  const Override holding(leader.holds_threads, true);
  leader.team.open(thread_count(), pinned);
  std::exception_ptr failure;
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
    // The pin ends with the region, since threads that the leader starts later would inherit it.
    std::optional<Pin> pin;
    if (pinned) pin.emplace(leader.processors[thread]);
    if (thread == 0) {
      try {
        work(0);
      } catch (...) {
        failure = std::current_exception();
      }
      leader.team.close(omp_get_num_threads() - 1);
    } else {
      const Override index(pool_state().index, thread);
      const Override in_part(pool_state().in_part, true);
      leader.team.help(thread);
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void run_parts_alone(Index parts, PartWork work) {
  std::exception_ptr failure;
  for (Index part = 0; part < parts; ++part) {
    try {
      work(part);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void set_thread_count(int threads, std::vector<int> processors) {
  omp_set_num_threads(threads);
  pool_state().processors = std::move(processors);
}

int thread_count() { return omp_get_max_threads(); }

PoolSize::PoolSize() : threads_(thread_count()), processors_(pool_state().processors) {}

void end_pools_before_forking() {
  [[maybe_unused]] static const int once =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

int thread_index() { return pool_state().index; }

bool threads_are_held() { return pool_state().holds_threads; }

Index parts_for(Index count, Index least) {
  constexpr Index most_for_each_thread = 4;
  const Index threads = thread_count();
  if (threads == 1) return 1;
  return std::min(count,
                  threads * std::clamp<Index>(count / least / threads, 1, most_for_each_thread));
}

void detail::hold_threads(PartWork work) {
  const PoolState& state = pool_state();
  if (thread_count() == 1 || state.holds_threads || state.in_part || state.model != nullptr) {
    work(0);
  } else {
    lead_team(work, std::ssize(state.processors) >= thread_count());
  }
}

void detail::run_parts(Index parts, PartWork work) {
  PoolState& state = pool_state();
  if (parts <= 1 || thread_count() == 1 || state.in_part) {
    run_parts_alone(parts, work);
    return;
  }
  const Override in_part(state.in_part, true);
  const auto share_out = [&](Index /*part*/) { state.team.run(parts, work); };
  if (state.model != nullptr) {
    state.model->run_parts(parts, work);
  } else if (state.holds_threads) {
    share_out(0);
  } else {
    lead_team(PartWork(&share_out), /*pinned=*/false);
  }
}

CriticalPath::CriticalPath() : busy_seconds_(thread_count()), start_(thread_processor_seconds()) {
  pool_state().model = this;
}

CriticalPath::~CriticalPath() { pool_state().model = nullptr; }

double CriticalPath::lap() {
  const double now = thread_processor_seconds();
  return now - std::exchange(start_, now);
}

void CriticalPath::run_parts(Index parts, PartWork work) {
  std::ranges::fill(busy_seconds_, 0);
  const double began = thread_processor_seconds();
  double before = began;
  for (Index part = 0; part < parts; ++part) {
    const auto first_free = std::ranges::min_element(busy_seconds_);
    const Override index(pool_state().index, static_cast<int>(first_free - busy_seconds_.begin()));
    work(part);
    const double now = thread_processor_seconds();
    *first_free += now - std::exchange(before, now);
  }
  start_ += before - began - std::ranges::max(busy_seconds_);
}

}  // namespace residua
