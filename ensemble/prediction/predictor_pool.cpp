#include "ensemble/prediction/predictor_pool.hpp"

#include <algorithm>

namespace manyfit {

void PredictorPool::lend(const BackendRequest& request, const std::function<void(Predictor&, Matcher&)>& work) {
  Entries taken = take(request);
  if (taken.empty()) taken.push_back({request, Predictor(model_, request), Matcher(model_.features, Encode::inputs)});
  work(taken.front().predictor, taken.front().matcher);
  put_back(taken);  // not after a failure, which may have been the engine's
}

PredictorPool::Entries PredictorPool::take(const BackendRequest& request) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(idle_, [&](const Entry& entry) {
    return entry.request.devices == request.devices && entry.request.engine == request.engine;
  });
  Entries taken;
  if (found != idle_.end()) taken.splice(taken.begin(), idle_, found);
  return taken;
}

void PredictorPool::put_back(Entries& taken) {
  // Each holds a copy of the weights. One is always kept, and more only within this.
  constexpr size_t kSpareBytes = size_t{256} << 20;
  const size_t most = 1 + kSpareBytes / taken.front().predictor.bytes();
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), taken);
  if (idle_.size() > most) taken.splice(taken.begin(), idle_, std::prev(idle_.end()));  // to be freed without the lock
}

}  // namespace manyfit
