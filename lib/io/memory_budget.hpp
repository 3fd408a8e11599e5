#pragma once

#include <string_view>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"

namespace manyfit {

/// Refuses a table before the system runs out of memory for it.
class MemoryBudget {
 public:
  /// `bytes` is the whole need, with what was taken since this budget was made.
  void check(double bytes, std::string_view what) {
    // Asking the system takes longer than reading a small table.
    constexpr double kSurelyAvailable = 32e6;
    if (bytes < kSurelyAvailable) return;
    if (available_ == 0) available_ = static_cast<double>(available_memory());
    if (bytes > 0.9 * available_) {
      refuse("{} needs at least {} of memory, and {} is available. Use fewer rows or columns, or a larger machine.",
             what, format_bytes(bytes), format_bytes(available_));
    }
  }

 private:
  double available_ = 0;
};

}  // namespace manyfit
