#include "lib/core/memory.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <string_view>

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

namespace manyfit {
namespace {

/// The number after `key` in a file of the kernel's, or its first number when there is no key.
std::optional<size_t> read_number(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

size_t left_of(size_t limit, size_t used) { return limit - std::min(limit, used); }

/// The tightest limit among this process's control group and its ancestors, as containers and Slurm set them.
size_t left_in_control_groups(size_t left) {
  const auto tighten = [&](const std::string& folder, const char* limit_file, std::string_view used_key) {
    if (const auto limit = read_number(folder + limit_file)) {
      left = std::min(left, left_of(*limit, read_number(folder + "/memory.stat", used_key).value_or(0)));
    }
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version_2 = line.starts_with("0::");
    if (!version_2 && line.find(":memory:") == std::string::npos) continue;
    for (std::string group = line.substr(line.rfind(':') + 1);; group.resize(group.rfind('/'))) {
      if (version_2) {
        tighten("/sys/fs/cgroup" + group, "/memory.max", "anon");
      } else {
        tighten("/sys/fs/cgroup/memory" + group, "/memory.limit_in_bytes", "total_rss");
      }
      if (group.find('/') == std::string::npos) break;
    }
  }
  return left;
}

}  // namespace

size_t available_memory() {
  const auto physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t left = left_in_control_groups(read_number("/proc/meminfo", "MemAvailable:").value_or(physical / 1024) * 1024);
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    left = std::min(left, left_of(limit.rlim_cur, read_number("/proc/self/status", "VmSize:").value_or(0) * 1024));
  }
  return left;
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, kUnits[unit]);
}

}  // namespace manyfit
