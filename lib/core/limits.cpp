#include "lib/core/limits.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <numeric>
#include <string_view>
#include <thread>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

namespace manyfit {
namespace {

std::atomic<int> node_threads = 0;
std::atomic<int> node_processes = 1;

/// The number after `key` in a file of the kernel's, or its first when there is no key. "max" and "-1" are none.
std::optional<size_t> read_number(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  int64_t number = 0;
  return file >> number && number >= 0 ? std::optional<size_t>(number) : std::nullopt;
}

size_t left_of(size_t limit, size_t used) { return limit - std::min(limit, used); }

/// The folders of this process's control group and its ancestors, in cgroups of either version. Each limit binds all
/// groups below it. Some folders may not exist: a container sees its own group at the top.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;  // Kubernetes puts colons in the group's name
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    const std::string top = root + "/sys/fs/cgroup/";
    for (;; group.resize(group.rfind('/'))) {
      folders.push_back(std::string(top).append(controllers).append(group));
      // Controllers that are mounted together may go by either name.
      if (controllers.size() > controller.size()) folders.push_back(std::string(top).append(controller).append(group));
      if (group.find('/') == std::string::npos) break;
    }
  }
  return folders;
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(getpid(), sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  cpus.resize(std::max(1U, std::thread::hardware_concurrency()));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> tightest;
  for (const std::string& group : control_groups(root, "cpu")) {
    double time = 0;
    double period = 0;
    std::ifstream(group + "/cpu.max") >> time >> period;
    std::ifstream(group + "/cpu.cfs_quota_us") >> time;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
    if (time > 0 && period > 0) tightest = std::min(time / period, tightest.value_or(INFINITY));
  }
  return tightest;
}

int usable_cores() {
  const double quota = cpu_quota().value_or(INFINITY);
  return static_cast<int>(std::min(static_cast<double>(allowed_cpus().size()), std::ceil(quota)));
}

size_t free_memory(const std::string& root) {
  const auto physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t left = read_number(root + "/proc/meminfo", "MemAvailable:").value_or(physical / 1024) * 1024;
  for (const std::string& group : control_groups(root, "memory")) {
    // The kernel drops cached files to make room, but not shared memory, which /dev/shm is too.
    const auto tighten = [&](const char* limit_file, std::string_view own, std::string_view shared) {
      const auto used = [&](std::string_view key) { return read_number(group + "/memory.stat", key).value_or(0); };
      if (const auto limit = read_number(group + limit_file))
        left = std::min(left, left_of(*limit, used(own) + used(shared)));
    };
    tighten("/memory.max", "anon", "shmem");
    tighten("/memory.high", "anon", "shmem");  // above it a process all but stops
    tighten("/memory.limit_in_bytes", "total_rss", "total_shmem");
  }
  return left;
}

size_t free_address_space() {
  const auto left_under = [](auto resource, std::string_view used) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    return left_of(limit.rlim_cur, read_number("/proc/self/status", used).value_or(0) * 1024);
  };
  return std::min(left_under(RLIMIT_AS, "VmSize:"), left_under(RLIMIT_DATA, "VmData:"));
}

void set_node_quota(int threads, int processes) {
  node_threads = threads;
  node_processes = processes;
}

NodeQuota node_quota() { return {node_threads, node_processes}; }

}  // namespace manyfit
