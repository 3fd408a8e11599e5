#pragma once

#include "lib/engine/cpu/fused/frame.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Copies a chunk's kept buffers from the workspace to the tape, or back. The tape has none of their padding.
[[gnu::noinline]] inline void exchange_with_tape(const Taping& tape, size_t chunk, const Frame& frame) {
  float* taped = tape.values + chunk * tape.chunk_size;
  const auto copy = [&](float* own, size_t count) __attribute__((always_inline)) {
    __builtin_memcpy(tape.writes ? taped : own, tape.writes ? own : taped, count * sizeof(float));
    taped += count;
  };
  for (size_t i = 0; i < tape.count; ++i) {
    const KeptBuffer& buffer = tape.buffers[i];
    float* own = frame.spaces[0] + buffer.offset;
    if (!buffer.in_lanes) {
      copy(own, buffer.size * (buffer.has_rows ? frame.rows : 1));
      continue;
    }
    const Panels panels{own, Panels::stride_for(static_cast<int>(buffer.size))};
    for (int panel = 0; panel < ceil_div(frame.rows, kPanel); ++panel) copy(panels.panel(panel), buffer.size * kPanel);
  }
}

}  // namespace manyfit::cpu::MANYFIT_ISA
