// lib/core/parallel.hpp without oneTBB: work is divided as if there were threads, and done in turn.
#include <utility>

#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {
int pretended_threads = 1;
}

int thread_count() { return pretended_threads; }

void with_threads(int threads, const std::function<void()>& work) {
  const int before = std::exchange(pretended_threads, threads);
  work();
  pretended_threads = before;
}

void parallel_for(size_t count, const std::function<void(size_t, int)>& work) {
  for (size_t index = 0; index < count; ++index) work(index, 0);
}

}  // namespace manyfit
