#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Finds the dataset's rows at the places of an epoch. It works many batches ahead, so that the shuffle runs on full
/// vectors and the next batch can be on its way from memory.
class RowReader {
 public:
  MANYFIT_INLINE RowReader(const Assignment& work, Rows rows) : work_(work), rows_(rows) {}

  /// Until this is called, rows come as they are listed.
  MANYFIT_INLINE void shuffle(const Permutation& order) {
    order_ = order;
    shuffled_ = true;
    known_ = 0;
  }

  /// The rows at `count` places from `first`, a chunk at most. They are good until the next call.
  MANYFIT_INLINE const uint32_t* at(uint32_t first, int count) {
    if (first < start_ || first + count > start_ + known_) look_up(first);
    return numbers_ + (first - start_);
  }

  /// Asks for the cache lines that `gather` would otherwise wait for.
  MANYFIT_INLINE void prefetch(uint32_t first, int count) const {
    const size_t inputs = work_.inputs;
    const size_t columns = work_.data.y_columns;
    if (inputs > kShortRow || work_.data.rows * (inputs + columns) < kCachedNumbers) return;
    if (work_.data.x.bytes != nullptr || work_.data.y_bytes != nullptr) return prefetch_bytes(first, count);
    for (uint32_t i = first - start_; i < smaller(first - start_ + count, known_); ++i) {
      const float* row = work_.data.x.floats + numbers_[i] * inputs;
      for (size_t column = 0; column < inputs; column += 16) __builtin_prefetch(row + column);
      __builtin_prefetch(work_.data.y + numbers_[i] * columns);
    }
  }

 private:
  static constexpr uint32_t kAhead = 1024;
  /// A smaller dataset stays near enough in the cache.
  static constexpr size_t kCachedNumbers = 1 << 20;
  /// Enough vectors at once to hide the latency of the shuffle's multiplications.
  static constexpr int kGroup = 8 * kLanes;

  [[gnu::noinline]] void prefetch_bytes(uint32_t first, int count) const {
    const auto ask = [](Numbers row) __attribute__((always_inline)) {
      __builtin_prefetch(row.bytes != nullptr ? static_cast<const void*>(row.bytes) : row.floats);
    };
    for (uint32_t i = first - start_; i < smaller(first - start_ + count, known_); ++i) {
      ask(work_.data.x + size_t{numbers_[i]} * work_.inputs);
      ask(work_.data.y_numbers() + size_t{numbers_[i]} * work_.data.y_columns);
    }
  }

  [[gnu::noinline]] void look_up(uint32_t first) {
    start_ = first;
    const uint32_t count = known_ = smaller(kAhead, rows_.count - first);
    for (uint32_t i = 0; !shuffled_ && i < count; ++i) numbers_[i] = first + i;
    const Permutation order = order_;
    for (uint32_t done = 0; shuffled_ && done < count; done += kGroup) {
      uint32_t group[kGroup];
      for (int i = 0; i < kGroup; ++i) group[i] = first + done + i;
      order.jump(group);
      __builtin_memcpy(numbers_ + done, group, sizeof(group));
      uint32_t largest = 0;
      for (const uint32_t number : group) largest = larger(largest, number);
      if (largest < rows_.count) continue;
      for (uint32_t i = done; i < smaller(done + kGroup, count); ++i) numbers_[i] = order.settle(numbers_[i]);
    }
    for (uint32_t i = 0; rows_.list != nullptr && i < count; ++i) numbers_[i] = rows_.list[numbers_[i]];
  }

  const Assignment& work_;
  Rows rows_;
  bool shuffled_ = false;
  Permutation order_{1, {}};
  uint32_t start_ = 0;
  uint32_t known_ = 0;
  uint32_t numbers_[kAhead];
};

}  // namespace manyfit::cpu::MANYFIT_ISA
