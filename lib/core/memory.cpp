#include "lib/core/memory.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <sys/mman.h>

#include "lib/core/limits.hpp"

namespace manyfit {

size_t available_memory() { return std::min(free_memory() / node_quota().processes, free_address_space()); }

void ask_for_huge_pages(void* start, size_t bytes) {
  constexpr size_t kHugePage = 1 << 21;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, kUnits[unit]);
}

}  // namespace manyfit
