#include "ensemble/prediction/predictor_pool.hpp"

#include <algorithm>
#include <mutex>

#include <pthread.h>
#include <unistd.h>

#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// One for all pools, so that a fork can wait for it. Otherwise a child could inherit it locked.
std::mutex pools_mutex;
void lock_pools() { pools_mutex.lock(); }
void unlock_pools() { pools_mutex.unlock(); }
[[maybe_unused]] const int kForksWait = pthread_atfork(lock_pools, unlock_pools, unlock_pools);

}  // namespace

bool PredictorPool::Entry::serves(const BackendRequest& wanted) const {
  return request.devices == wanted.devices && request.engine == wanted.engine &&
         request.case_for_cpu.empty() == wanted.case_for_cpu.empty() &&
         (!predictor.uses_gpu() || maker == getpid());  // a forked child cannot reach its parent's GPU
}

void PredictorPool::lend(BackendRequest request, size_t rows, const Notify& warn,
                         const std::function<void(Predictor&, Matcher&)>& work) {
  if (request.devices == "auto")
    request.case_for_cpu = case_for_cpu(work_of_predicting(model_, rows), {static_cast<size_t>(thread_count())});
  Entries taken = take(request);
  if (taken.empty()) {
    taken.push_back({request, Predictor(model_, request, warn), Matcher(model_.features, Encode::inputs), getpid()});
  }
  work(taken.front().predictor, taken.front().matcher);
  put_back(taken);  // not after a failure, which may have been the engine's
}

PredictorPool::Entries PredictorPool::take(const BackendRequest& request) {
  const std::scoped_lock lock(pools_mutex);
  const auto found = std::ranges::find_if(idle_, [&](const Entry& entry) { return entry.serves(request); });
  Entries taken;
  if (found != idle_.end()) taken.splice(taken.begin(), idle_, found);
  return taken;
}

void PredictorPool::put_back(Entries& taken) {
  // Each holds a copy of the weights. One is always kept, and more only within this.
  constexpr size_t kSpareBytes = size_t{256} << 20;
  const size_t most = 1 + kSpareBytes / taken.front().predictor.bytes();
  const std::scoped_lock lock(pools_mutex);
  idle_.splice(idle_.begin(), taken);
  if (idle_.size() > most) taken.splice(taken.begin(), idle_, std::prev(idle_.end()));  // to be freed without the lock
}

}  // namespace manyfit
