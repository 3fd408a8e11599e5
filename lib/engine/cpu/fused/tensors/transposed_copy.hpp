// A copy between flat tensors whose innermost axes differ, a square of vectors at a time.
#pragma once

#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Runs a map if it is such a copy, with enough along both axes to fill half a square.
[[gnu::noinline]] inline bool copies_transposed(const Frame& frame, const program::Instruction& map) {
  const Factor of[]{{frame, map, 0}, {frame, map, 1}};
  int innermost[]{-1, -1};
  for (int axis = 0; axis < map.rank; ++axis) {
    if (map.extents[axis] == program::kChunkRows) return false;
    for (const int i : {0, 1})
      innermost[i] = of[i].strides[axis] == 1 && map.extents[axis] >= kLanes / 2 ? axis : innermost[i];
  }
  const int across = innermost[0];
  const int down = innermost[1];
  if (across < 0 || down < 0 || across == down) return false;

  Walk<2> matrices;
  for (int axis = 0; axis < map.rank; ++axis) {
    if (axis != across && axis != down) matrices.add(map.extents[axis], of, axis);
  }
  do {
    for (int64_t top = 0; top < map.extents[down]; top += kLanes) {
      const auto lines = static_cast<int>(smaller<int64_t>(map.extents[down] - top, kLanes));
      for (int64_t left = 0; left < map.extents[across]; left += kLanes) {
        const int64_t columns = map.extents[across] - left;
        const float* from = of[1].first + matrices.at[1] + top + left * of[1].strides[across];
        Square square;
        unrolled<kLanes>([&](auto i) {
          const float* column = from + smaller<int64_t>(i, columns - 1) * of[1].strides[across];
          square[i] = lines == kLanes ? Vec::load(column) : load_first(column, lines);
        });
        transpose(square);
        float* to = of[0].first + matrices.at[0] + top * of[0].strides[down] + left;
        for (int i = 0; i < lines; ++i) store_some(square[i], to + i * of[0].strides[down], columns);
      }
    }
  } while (matrices.next());
  return true;
}

}  // namespace manyfit::cpu::MANYFIT_ISA
