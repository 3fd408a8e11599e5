#pragma once

#include <algorithm>
#include <cstddef>

namespace manyfit::cpu {

/// Runs of neighbouring members, each of which is one task of the open step. They follow from the sizes alone, and not
/// from the threads, since their gradients by a shared input are added up.
class Groups {
 public:
  /// `cost` is a member's, in multiply-adds.
  Groups(size_t members, double cost) : members_(members) {
    constexpr double kLeastCost = 1 << 19;  // less would not repay waking a thread
    constexpr double kMost = 64;
    const auto repaid = static_cast<size_t>(std::min(cost * static_cast<double>(members) / kLeastCost, kMost));
    count_ = std::max<size_t>(std::min(repaid, members), 1);
  }

  size_t count() const { return count_; }
  size_t first(size_t group) const { return group * members_ / count_; }
  size_t end(size_t group) const { return first(group + 1); }

 private:
  size_t members_;
  size_t count_;
};

}  // namespace manyfit::cpu
