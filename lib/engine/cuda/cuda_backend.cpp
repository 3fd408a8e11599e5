#include "lib/engine/cuda/cuda_backend.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/engine/cuda/fused/fused_engine.hpp"
#include "lib/engine/cuda/stacked/cublas_library.hpp"
#include "lib/engine/cuda/stacked/stacked_engine.hpp"
#include "lib/engine/fused_scope.hpp"

namespace manyfit::cuda {
namespace {

constexpr int kLeastCapability = 75;

bool usable(const Device& device) { return device.capability >= kLeastCapability; }

std::string too_old(const Device& device) {
  return fmt::format("The {} has compute capability {:.1f}, and manyfit needs {:.1f} or newer.", device.model,
                     device.capability / 10.0, kLeastCapability / 10.0);
}

std::string bytes_text(size_t bytes) { return format_bytes(static_cast<double>(bytes)); }

size_t wave_size(const Device& device, Footprint footprint, const Workload& workload, size_t memory_limit) {
  // Other stacks may have brought the data already. A tenth is left for cuBLAS, graphs and the allocator's rounding.
  const size_t free = device.free_memory() / 10 * 9 + std::min(workload.data_bytes, shared_bytes(device));
  const size_t budget = memory_limit > 0 ? std::min(memory_limit, free) : free;
  const size_t fixed = footprint.fixed + workload.data_bytes;
  const size_t each = footprint.per_member + workload.row_list_bytes;
  if (fixed + each > budget) {
    refuse(
        "The data and one member need {} on {}, and only {} is {}. Use {}a smaller network or batch, or --devices cpu.",
        bytes_text(fixed + each), device.name(), bytes_text(budget), budget < free ? "allowed" : "free",
        budget < free ? "a higher --memory-limit, " : "");
  }
  return (budget - fixed) / each;
}

Backend backend_for(const Device& device, EngineKind engine, Precision precision) {
  const bool fused = engine == EngineKind::fused;
  const bool tf32 = precision == Precision::tf32 && device.has_tf32();
  Backend backend{device.name(), engine, tf32 ? Precision::tf32 : Precision::fp32};
  backend.make = [=, &device](StackSpec spec) {
    const bool stays = fused && beyond_fused(spec.network, spec.objective).empty();
    return (stays ? make_fused_engine : make_stacked_engine)(std::move(spec), device, tf32);
  };
  backend.wave_size = [=, &device](const Workload& work, size_t memory_limit) {
    const Footprint footprint = fused ? fused_footprint(work.network, work.batch_size, device)
                                      : stacked_footprint(work.network, work.batch_size);
    return wave_size(device, footprint, work, memory_limit);
  };
  return backend;
}

/// Why the stacked engine suits the workload better, as a clause; empty if it does not.
std::string case_for_stacked(const Device& device, const Workload& workload) {
  if (std::string obstacle = fused_obstacle(workload.network, workload.batch_size, device); !obstacle.empty()) {
    return obstacle;
  }
  // One multiprocessor gets through about this many multiply-adds while a stacked step's kernels are only starting.
  constexpr size_t kLongStep = 8'000'000;
  const size_t step = 3 * workload.network.parameters() * workload.batch_size;
  std::string reason;
  if (step > kLongStep && 4 * workload.members < static_cast<size_t>(device.multiprocessors)) {
    reason = fmt::format("the steps are long, and a block for each member would use {} of {} multiprocessors",
                         workload.members, device.multiprocessors);
  } else if (fused_is_cramped(workload.network, workload.batch_size, device)) {
    reason = "a member's weights would leave too little of a block's shared memory for its batch";
  }
  return reason.empty() || cublas_library().problem.empty() ? reason : "";
}

}  // namespace

Presence presence() {
  const std::vector<Device>& devices = survey().devices;
  if (devices.empty()) return {{}, survey().problem, survey().fault};
  Presence found;
  for (const Device& device : devices) {
    if (usable(device)) found.usable.push_back(device.index);
  }
  return found.usable.empty() ? Presence{{}, too_old(devices[0]), true} : found;
}

Backend choose(int index, EngineKind engine, Precision precision, const Workload& workload) {
  const std::vector<Device>& devices = survey().devices;
  if (static_cast<size_t>(index) >= devices.size()) {
    refuse("There is no cuda:{}: the last GPU of this machine is cuda:{}.", index, devices.size() - 1);
  }
  const Device& device = devices[index];
  if (!usable(device)) refuse("{}", too_old(device));

  std::string reason(engine == EngineKind::stacked ? "" : beyond_fused(workload.network, workload.objective));
  if (workload.in_portions && engine != EngineKind::stacked) reason = "the fused engine takes only whole batches";
  if (!reason.empty()) engine = EngineKind::stacked;
  if (engine == EngineKind::automatic) {
    reason = case_for_stacked(device, workload);
    engine = reason.empty() ? EngineKind::fused : EngineKind::stacked;
    if (reason.empty()) reason = "a member fits in a block's shared memory";
  }
  if (engine == EngineKind::fused) require_fused_fit(workload.network, workload.batch_size, device);
  if (engine == EngineKind::stacked && !cublas_library().problem.empty()) {
    refuse("The stacked engine needs cuBLAS. {}", cublas_library().problem);
  }
  Backend backend = backend_for(device, engine, precision);
  backend.reason = reason;
  return backend;
}

std::vector<Backend> backends() {
  std::vector<Backend> all;
  for (const Device& device : survey().devices) {
    if (!usable(device)) continue;
    for (const EngineKind engine : {EngineKind::stacked, EngineKind::fused}) {
      if (engine == EngineKind::stacked && !cublas_library().problem.empty()) continue;
      all.push_back(backend_for(device, engine, Precision::fp32));
      if (device.has_tf32()) all.push_back(backend_for(device, engine, Precision::tf32));
    }
  }
  return all;
}

std::vector<DeviceDescription> describe() {
  if (survey().devices.empty()) return {{"cuda", survey().problem, false}};
  std::vector<DeviceDescription> all;
  for (const Device& device : survey().devices) {
    if (!usable(device)) {
      all.push_back({device.name(), too_old(device), false});
      continue;
    }
    std::string text = fmt::format("{}, {}, {} multiprocessors, compute capability {:.1f}", device.model,
                                   bytes_text(device.memory), device.multiprocessors, device.capability / 10.0);
    if (!cublas_library().problem.empty()) text += ". Only the fused engine can run: " + cublas_library().problem;
    all.push_back({device.name(), text});
  }
  return all;
}

}  // namespace manyfit::cuda
