#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/core/parallel.hpp"

namespace manyfit {

/// Calls `work(first, end)` for blocks of `count` items that each have so many values. A block is worth waking a thread
/// for, so a little work stays on the caller's.
template <class Work>
void by_blocks(size_t count, size_t values_each, Work&& work) {
  constexpr size_t kValuesInBlock = 8192;
  const size_t size = kValuesInBlock / values_each + 1;
  if (count <= size) return work(size_t{0}, count);
  parallel_for((count + size - 1) / size,
               [&](size_t block, int /*worker*/) { work(block * size, std::min(count, (block + 1) * size)); });
}

}  // namespace manyfit
