// The library's threads, behind a few functions. oneTBB schedules them, so nested calls share the same cores.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace manyfit {

/// Threads that parallel work started from here may use.
int thread_count();

/// Runs `work` with `threads` threads for whatever it does in parallel. Zero leaves the count as it is.
/// There are fewer if the process may not start so many.
void with_threads(int threads, const std::function<void()>& work);

/// The same for work that has a result.
template <class Work>
auto on_threads(int threads, const Work& work) {
  std::optional<decltype(work())> result;
  with_threads(threads, [&] { result = work(); });
  return std::move(*result);
}

/// Calls `work(index, worker)` for each index below `count`, starting them in order as threads come free. `worker` is
/// below thread_count(), and no two running calls have the same one: it is for choosing scratch memory.
void parallel_for(size_t count, const std::function<void(size_t index, int worker)>& work);

/// Takes items through three stages, until `produce` returns false. Only `process` runs in parallel: the others see the
/// items one at a time, in order. An item has the same one of `slots` throughout, and nothing else has it meanwhile.
void parallel_pipeline(size_t slots, const std::function<bool(size_t slot)>& produce,
                       const std::function<void(size_t slot)>& process,
                       const std::function<void(size_t slot)>& consume);

}  // namespace manyfit
