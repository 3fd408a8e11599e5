#include "lib/core/workers.hpp"

#include <algorithm>
#include <shared_mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <pthread.h>
#include <tbb/global_control.h>
#include <tbb/version.h>

#include "lib/core/limits.hpp"

namespace manyfit {
namespace {

/// How many of `count` more threads can run at once. Only trying tells, as `ulimit -u` counts the user's other
/// processes.
int startable_threads(int count) {
  std::shared_mutex gate;
  std::vector<std::thread> threads;
  try {
    const std::scoped_lock closed(gate);
    while (std::ssize(threads) < count) threads.emplace_back([&] { const std::shared_lock passed(gate); });
  } catch (const std::system_error&) {
    count = static_cast<int>(threads.size()) / 2;  // the rest of the program may need some too
  }
  for (std::thread& thread : threads) thread.join();
  return count;
}

/// Fails while any other thread that has used oneTBB lives.
bool stop_workers() {
#if TBB_INTERFACE_VERSION >= 12060
  tbb::task_scheduler_handle scheduler{tbb::attach{}};
  return tbb::finalize(scheduler, std::nothrow);
#else
  return false;
#endif
}

}  // namespace

Workers::Use::Use() {
  const std::scoped_lock lock(workers().mutex_);
  ++workers().uses_;
  workers().stopped_ = false;
}

Workers::Use::~Use() {
  const std::scoped_lock lock(workers().mutex_);
  --workers().uses_;
}

int Workers::cores() {
  if (cores_ == 0) cores_ = usable_cores();
  return cores_;
}

int Workers::grant(int threads) {
  // A thread reserves a stack, and 64 MiB for a heap of its own. Half of the address space is kept for the work.
  constexpr size_t kThreadBytes = size_t{72} << 20;
  if (threads <= granted_ || at_limit_) return std::min(threads, granted_.load());
  const std::scoped_lock lock(mutex_);
  if (const int wanted = threads - granted_; wanted > 0 && !at_limit_) {
    granted_ += startable_threads(static_cast<int>(std::min<size_t>(wanted, free_address_space() / 2 / kThreadBytes)));
    at_limit_ = granted_ < threads;
  }
  return std::min(threads, granted_.load());
}

void Workers::before_fork() {
  mutex_.lock();
  if (!stopped_ && !lost_ && uses_ == 0) stopped_ = stop_workers();  // they start again when there is work
}

void Workers::in_parent() { mutex_.unlock(); }

void Workers::in_child() {
  lost_ = !stopped_;
  // A child is often given limits of its own.
  cores_ = 0;
  granted_ = 1;
  at_limit_ = false;
  mutex_.unlock();
}

Workers& workers() {
  static Workers& instance = []() -> Workers& {
    pthread_atfork([] { workers().before_fork(); }, [] { workers().in_parent(); }, [] { workers().in_child(); });
    return *new Workers;  // never destroyed: threads may outlive main
  }();
  return instance;
}

}  // namespace manyfit
