#pragma once

#include <array>
#include <mutex>

#include "lib/core/memory.hpp"
#include "lib/engine/engine.hpp"

namespace manyfit {

/// Members' vectors, stacked on a leading axis in main memory. A part that is never asked for takes none.
template <class T>
class HostVectors {
 public:
  HostVectors(size_t members, size_t length) : members_(members), stride_((length + 15) / 16 * 16) {}

  /// From one member to the next. Each starts on a cache line of its own.
  size_t stride() const { return stride_; }
  bool has(Part part) const { return parts_[static_cast<size_t>(part)].values.size() > 0; }
  T* of(Part part, size_t member) { return all(part).data() + member * stride_; }
  Buffer<T>& all(Part part) {
    Stacked& stacked = parts_[static_cast<size_t>(part)];
    std::call_once(stacked.made, [&] {
      stacked.values = Buffer<T>(members_ * stride_);
      ask_for_huge_pages(stacked.values.data(), stacked.values.size() * sizeof(T));
    });
    return stacked.values;
  }

 private:
  struct Stacked {
    std::once_flag made;
    Buffer<T> values;
  };

  size_t members_;
  size_t stride_;
  std::array<Stacked, kParts> parts_;
};

}  // namespace manyfit
