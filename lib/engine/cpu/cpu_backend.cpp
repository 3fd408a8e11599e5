#include "lib/engine/cpu/cpu_backend.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/core/names.hpp"
#include "lib/core/parallel.hpp"
#include "lib/engine/cpu/fused/fused_engine.hpp"
#include "lib/engine/cpu/fused/instruction_sets.hpp"
#include "lib/engine/cpu/stacked/stacked_engine.hpp"

namespace manyfit::cpu {
namespace {

constexpr const char* kName = "cpu:0";

/// A larger wave is no faster, so by default a wave takes only this much, or what it needs to keep the cores busy.
constexpr size_t kAmpleBytes = size_t{512} << 20;

/// The numbers of a member's weights, best weights, two moments and any average.
size_t learning_numbers(const Workload& workload) {
  return (workload.averages ? 5 : 4) * workload.network.parameters();
}

size_t wave_size(const Workload& workload, size_t member_bytes, size_t running_bytes, size_t memory_limit) {
  member_bytes += workload.row_list_bytes + sizeof(Member);
  const size_t result_bytes = workload.result_bytes;
  const size_t available = (workload.host_bytes ? *workload.host_bytes : available_memory()) / 10 * 9;
  const size_t reserved = result_bytes + running_bytes * std::min<size_t>(thread_count(), workload.members);
  const size_t free = available - std::min(available, reserved);
  if (member_bytes > free) {
    refuse(
        "Training takes {} for the results and {} for each member in progress, and {} is free. "
        "Use fewer members, a smaller network or a smaller ⟦batch_size⟧.",
        format_bytes(static_cast<double>(result_bytes)),
        format_bytes(static_cast<double>(member_bytes + running_bytes)), format_bytes(static_cast<double>(available)));
  }
  if (memory_limit != 0 && member_bytes > memory_limit) {
    refuse("One member takes {}, more than the ⟦memory_limit⟧ of {}. Raise the limit.",
           format_bytes(static_cast<double>(member_bytes)), format_bytes(static_cast<double>(memory_limit)));
  }
  const size_t wanted = memory_limit != 0 ? memory_limit : std::max(kAmpleBytes, member_bytes * 4 * thread_count());
  return std::min(wanted, free) / member_bytes;
}

template <class T>
Backend stacked_backend(Precision precision) {
  return {.device = kName,
          .engine = EngineKind::stacked,
          .precision = precision,
          .make = make_stacked_engine<T>,
          .wave_size = [](const Workload& workload, size_t memory_limit) {
            const size_t gradient = workload.network.parameters();
            return wave_size(workload, sizeof(T) * (learning_numbers(workload) + gradient),
                             sizeof(T) * stacked_workspace_size(workload.network, workload.batch_size), memory_limit);
          }};
}

}  // namespace

Backend fused_backend(const Kernels& kernels) {
  return {.device = kName,
          .engine = EngineKind::fused,
          .variant = kernels.name,
          .make = [&kernels](StackSpec spec) { return make_fused_engine(std::move(spec), kernels); },
          .wave_size =
              [&kernels](const Workload& workload, size_t memory_limit) {
                return wave_size(workload, sizeof(float) * learning_numbers(workload),
                                 fused_workspace_bytes(workload.network, workload.batch_size, kernels), memory_limit);
              }};
}

Backend choose(EngineKind engine, Precision precision) {
  if (precision == Precision::fp64) {
    if (engine == EngineKind::fused) refuse("The fused engine computes in fp32. For fp64, use ⟦engine=stacked⟧.");
    return stacked_backend<double>(precision);
  }
  if (precision != Precision::fp32) refuse("⟦precision={}⟧ needs a GPU. On the CPU, use fp32.", name_of(precision));
  return engine == EngineKind::stacked ? stacked_backend<float>(precision) : fused_backend(chosen_kernels());
}

std::vector<Backend> backends() {
  std::vector<Backend> all{stacked_backend<double>(Precision::fp64), stacked_backend<float>(Precision::fp32)};
  for (const Kernels* kernels : supported_kernels()) all.push_back(fused_backend(*kernels));
  return all;
}

DeviceDescription describe() {
  return {kName, fmt::format("{} thread{}, {} kernels, {} free", thread_count(), thread_count() == 1 ? "" : "s",
                             chosen_kernels().name, format_bytes(static_cast<double>(available_memory())))};
}

}  // namespace manyfit::cpu
