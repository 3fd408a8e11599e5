#include "lib/core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include "lib/core/limits.hpp"
#include "lib/core/workers.hpp"

namespace manyfit {
namespace {

/// Whether this thread runs within `with_threads`, whose count then holds.
thread_local bool has_count = false;

class CountInForce {
 public:
  CountInForce() : before_(std::exchange(has_count, true)) {}
  CountInForce(CountInForce&&) = delete;
  ~CountInForce() { has_count = before_; }

 private:
  bool before_;
};

}  // namespace

int thread_count() {
  if (workers().are_lost()) return 1;
  const int in_arena = tbb::this_task_arena::max_concurrency();
  if (has_count) return in_arena;
  const int quota = node_quota().threads;
  return workers().grant(std::min(in_arena, quota > 0 ? quota : workers().cores()));
}

void with_threads(int threads, const std::function<void()>& work) {
  if (workers().are_lost()) return work();
  const Workers::Use use;
  threads = threads == 0 ? thread_count() : workers().grant(threads);
  const auto counted = [&] {
    const CountInForce count;
    work();
  };
  if (threads == tbb::this_task_arena::max_concurrency()) return counted();
  constexpr auto kLimit = tbb::global_control::max_allowed_parallelism;
  std::optional<tbb::global_control> more_than_cores;
  if (static_cast<size_t>(threads) > tbb::global_control::active_value(kLimit))
    more_than_cores.emplace(kLimit, threads);
  tbb::task_arena(threads).execute(counted);
}

void parallel_for(size_t count, const std::function<void(size_t, int)>& work) {
  const auto threads = static_cast<int>(count <= 1 ? count : std::min<size_t>(count, thread_count()));
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](int worker) {
    for (size_t index = next++; index < count; index = next++) work(index, worker);
  };
  if (threads <= 1) return take_turns(0);
  if (!has_count) return with_threads(0, [&] { parallel_for(count, work); });
  const auto counted = [&](int worker) {
    const CountInForce in_force;
    take_turns(worker);
  };
  tbb::parallel_for(0, threads, counted, tbb::simple_partitioner());
}

void parallel_pipeline(size_t slots, const std::function<bool(size_t)>& produce,
                       const std::function<void(size_t)>& process, const std::function<void(size_t)>& consume) {
  if (thread_count() == 1) {
    for (; produce(0); consume(0)) process(0);
    return;
  }
  // No more items are under way than there are slots, so a slot has been consumed before its turn comes again.
  size_t items = 0;
  const auto first = [&](tbb::flow_control& control) {
    const CountInForce count;
    const size_t slot = items++ % slots;
    if (!produce(slot)) control.stop();
    return slot;
  };
  const auto second = [&](size_t slot) {
    const CountInForce count;
    process(slot);
    return slot;
  };
  const auto third = [&](size_t slot) {
    const CountInForce count;
    consume(slot);
  };
  with_threads(0, [&] {
    tbb::parallel_pipeline(slots, tbb::make_filter<void, size_t>(tbb::filter_mode::serial_in_order, first) &
                                      tbb::make_filter<size_t, size_t>(tbb::filter_mode::parallel, second) &
                                      tbb::make_filter<size_t, void>(tbb::filter_mode::serial_in_order, third));
  });
}

}  // namespace manyfit
