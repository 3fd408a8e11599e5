// How the host divides a block's shared memory.
#pragma once

#include <cstddef>
#include <utility>

#include "lib/engine/cuda/common/sizes.hpp"

namespace manyfit::cuda {

/// A row-major matrix, padded with zeros to whole atoms. Its stride is 4 more than a multiple of 8, which spreads the
/// rows that a warp reads together over the banks.
struct Region {
  int offset = 0;
  int stride = 0;
};

/// Hands out consecutive pieces of memory, each on a 16-byte boundary. Offsets are right only if the total fits an int.
class Allotment {
 public:
  int take(size_t floats) { return static_cast<int>(std::exchange(used_, used_ + round_up(floats, 4))); }
  Region take(size_t rows, int columns) { return {take(rows * (columns + 4)), columns + 4}; }
  size_t used() const { return used_; }

 private:
  size_t used_ = 0;
};

}  // namespace manyfit::cuda
