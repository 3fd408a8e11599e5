// Sums gradients from GPU to GPU.
#include <map>
#include <mutex>

#include "lib/core/fail.hpp"
#include "lib/engine/cuda/common/device_engine.hpp"
#include "lib/engine/cuda/cuda_backend.hpp"
#include "lib/engine/cuda/nccl/nccl_library.hpp"
#include "lib/engine/cuda/runtime/selection.hpp"

namespace manyfit::cuda {
namespace {

using Communicators = std::vector<NcclLibrary::Communicator*>;

/// Calls `call(i)` for each of this process's GPUs as one group, which NCCL needs of a thread that drives several.
/// Returns the first error.
int as_group(const std::vector<int>& gpus, const std::function<int(size_t)>& call) {
  // At a group's end NCCL goes back to the device that was selected, and would start GPU 0 if none were.
  const Selection any(survey().devices[gpus.front()]);
  int status = nccl_library()->group_start();
  if (status != 0) return status;
  for (size_t i = 0; i < gpus.size() && status == 0; ++i) {
    const Selection selection(survey().devices[gpus[i]]);
    status = call(i);
  }
  const int at_end = nccl_library()->group_end();
  return status != 0 ? status : at_end;
}

/// Empty on all ranks if any cannot take part, as when two have the same GPU.
Communicators connect(const std::vector<int>& gpus, const World& ranks) {
  const NcclLibrary* nccl = nccl_library();
  NcclLibrary::UniqueId id{};
  if (ranks.any(nccl == nullptr || (ranks.rank() == 0 && nccl->get_unique_id(&id) != 0)) || nccl == nullptr) return {};
  id = ranks.agree(id);
  const std::vector<size_t> starts = ranks.starts(gpus.size());
  Communicators own(gpus.size());
  const int status = as_group(gpus, [&](size_t i) {
    return nccl->init_rank(&own[i], static_cast<int>(starts.back()), id, static_cast<int>(starts[ranks.rank()] + i));
  });
  return ranks.any(status != 0) ? Communicators() : own;
}

}  // namespace

AllReduce link(const std::vector<int>& gpus, const World& ranks) {
  // Connecting takes seconds, so it lasts as long as the process.
  static std::mutex mutex;
  static std::map<std::pair<std::vector<int>, int>, Communicators> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace({gpus, ranks.size()});
  if (is_new) entry->second = connect(gpus, ranks);
  if (entry->second.empty()) return {};

  return [gpus, communicators = entry->second](std::span<const std::unique_ptr<Engine>> engines, size_t members) {
    const std::scoped_lock one_at_a_time(mutex);
    const int status = as_group(gpus, [&](size_t i) {
      auto& engine = dynamic_cast<DeviceEngine&>(*engines[i]);
      const std::span<float> values = engine.accumulated(members);
      return nccl_library()->all_reduce(values.data(), values.data(), values.size(), NcclLibrary::kFloat32,
                                        NcclLibrary::kSum, communicators[i], engine.stream().handle());
    });
    if (status != 0) fail("NCCL failed to sum the gradients: {}.", nccl_library()->error_string(status));
  };
}

}  // namespace manyfit::cuda
