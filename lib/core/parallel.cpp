#include "lib/core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

namespace manyfit {

int thread_count() { return tbb::this_task_arena::max_concurrency(); }

void with_threads(int threads, const std::function<void()>& work) {
  if (threads == 0 || threads == thread_count()) return work();
  constexpr auto kLimit = tbb::global_control::max_allowed_parallelism;
  std::optional<tbb::global_control> more_than_cores;
  if (static_cast<size_t>(threads) > tbb::global_control::active_value(kLimit))
    more_than_cores.emplace(kLimit, threads);
  tbb::task_arena(threads).execute(work);
}

void parallel_for(size_t count, const std::function<void(size_t, int)>& work) {
  if (count == 1) return work(0, 0);
  const auto workers = static_cast<int>(std::min<size_t>(count, thread_count()));
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](int worker) {
    for (size_t index = next++; index < count; index = next++) work(index, worker);
  };
  tbb::parallel_for(0, workers, take_turns, tbb::simple_partitioner());
}

}  // namespace manyfit
