// What the machine, its control groups and the shell's `ulimit` allow this process.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace manyfit {

// `root` goes before /proc and /sys, so that tests can describe other machines.

/// The processors that this process may run on.
std::vector<int> allowed_cpus();

/// How many processors' worth of time its control groups give it, if they ration that.
std::optional<double> cpu_quota(const std::string& root = "");

/// The allowed processors that the quota can keep busy.
int usable_cores();

/// Bytes still free on the machine and in the control groups. Other processes draw on them too.
size_t free_memory(const std::string& root = "");

/// Bytes that `ulimit -v` and `ulimit -d` still allow.
size_t free_address_space();

/// Leaves the rest of the node to a job's other ranks: work takes `threads` unless it asks for a number, and counts on
/// one part in `processes` of the free memory. 0 and 1 undo that.
void set_node_quota(int threads, int processes);

struct NodeQuota {
  int threads;
  int processes;
};
NodeQuota node_quota();

}  // namespace manyfit
