// Gathering and scattering, a lane at a time. Two lanes may name one entry, so scattering goes in their order.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Calls `use(entry, value)` for each element, with its entry in the table, and its place in the operand `values`.
MANYFIT_INLINE void for_each_entry(const Frame& frame, const Instruction& instruction, int table_index,
                                   int values_index, auto use) {
  const Nest nest(frame, instruction);
  const Access table = nest.access(table_index);
  const Access values = nest.access(values_index);
  const Access indices = nest.access(2);
  const int64_t entries = instruction.entries == program::kChunkRows ? frame.rows : instruction.entries;
  const int64_t stride = instruction.entry_stride * (table.is_padded ? kPanel : 1);
  for (Position at(nest.loops); at; ++at) {
    float* first_entry = table.at(at);
    float* value = values.at(at);
    const float* index = indices.at(at);
    for (int lane = 0, lanes = nest.lanes_of(at[nest.axis]); lane < lanes; ++lane) {
      const int64_t entry = entry_of(index[lane * indices.lane_stride], entries);
      use(first_entry[lane * table.lane_stride + entry * stride], value[lane * values.lane_stride]);
    }
  }
}

[[gnu::noinline]] inline void gather_entries(const Frame& frame, const Instruction& instruction) {
  for_each_entry(frame, instruction, 1, 0, [](float entry, float& value) { value = entry; });
  // What a vector holds beside a row can decide how its sine is found, so nothing stale may stay there.
  if (frame.operand(instruction, 0).space == program::Space::lanes) frame.clear_spare_lanes_of(instruction, 0);
}

[[gnu::noinline]] inline void scatter_entries(const Frame& frame, const Instruction& instruction) {
  for_each_entry(frame, instruction, 0, 1, [](float& entry, float value) { entry += value; });
}

}  // namespace manyfit::cpu::MANYFIT_ISA
