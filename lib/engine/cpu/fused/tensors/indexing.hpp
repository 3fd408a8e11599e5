// Gathering and scattering, mostly a lane at a time. Two lanes may name one entry, so scattering goes in their order.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// An instruction's operands, of which `values` are those that it gathers or scatters.
struct Indexing {
  Nest nest;
  Access table, values, indices;
  int64_t entries, stride;

  MANYFIT_INLINE Indexing(const Frame& frame, const Instruction& instruction, int table_index, int values_index)
      : nest(frame, instruction),
        table(nest.access(table_index)),
        values(nest.access(values_index)),
        indices(nest.access(2)),
        entries(instruction.entries == program::kChunkRows ? frame.rows : instruction.entries),
        stride(instruction.entry_stride * (table.is_padded ? kPanel : 1)) {}

  /// Calls `use(entry, value)` for each element.
  MANYFIT_INLINE void for_each_entry(auto use) const {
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

  /// Where all lanes have one index.
  MANYFIT_INLINE void gather_vectors() const {
    for (Position at(nest.loops); at; ++at) {
      float* from = table.at(at) + entry_of(*indices.at(at), entries) * stride;
      float* to = values.at(at);
      const int lanes = nest.lanes_of(at[nest.axis]);
      values.store(table.load(from, lanes), to, lanes);
      if (lanes > kLanes)
        values.store(table.load(table.second(from), lanes - kLanes), values.second(to), lanes - kLanes);
    }
  }
};

[[gnu::noinline]] inline void gather_entries(const Frame& frame, const Instruction& instruction) {
  const Indexing indexing(frame, instruction, 1, 0);
  if (indexing.indices.lane_stride == 0) {
    indexing.gather_vectors();
  } else {
    indexing.for_each_entry([](float entry, float& value) { value = entry; });
  }
  // What a vector holds beside a row can decide how its sine is found, so nothing stale may stay there.
  if (frame.operand(instruction, 0).space == program::Space::lanes) frame.clear_spare_lanes_of(instruction, 0);
}

[[gnu::noinline]] inline void scatter_entries(const Frame& frame, const Instruction& instruction) {
  Indexing(frame, instruction, 0, 1).for_each_entry([](float& entry, float value) { entry += value; });
}

}  // namespace manyfit::cpu::MANYFIT_ISA
