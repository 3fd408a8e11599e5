// How the ranks on one host divide the CPUs that their job was given.
#pragma once

#include <bitset>
#include <optional>
#include <span>

namespace manyfit {

using CpuSet = std::bitset<4096>;

CpuSet own_cpus();

/// The threads of one of the `local` ranks. A CPU is divided among those that may run on it, and a quota among all.
int quota_of_threads(const CpuSet& own, std::span<const CpuSet> local, std::optional<double> quota);

}  // namespace manyfit
