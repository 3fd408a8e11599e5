#include "lib/devices/node_quota.hpp"

#include <algorithm>

#include "lib/core/limits.hpp"

namespace manyfit {

CpuSet own_cpus() {
  CpuSet cpus;
  for (const int cpu : allowed_cpus()) cpus.set(cpu % cpus.size());
  return cpus;
}

int quota_of_threads(const CpuSet& own, std::span<const CpuSet> local, std::optional<double> quota) {
  double cores = 0;
  for (size_t cpu = 0; cpu < own.size(); ++cpu) {
    if (own[cpu]) cores += 1.0 / std::ranges::count_if(local, [&](const CpuSet& cpus) { return cpus[cpu]; });
  }
  if (quota) cores = std::min(cores, *quota / local.size());
  constexpr double kRounding = 1e-6;  // ten tenths are one core
  return std::max(1, static_cast<int>(cores + kRounding));
}

}  // namespace manyfit
