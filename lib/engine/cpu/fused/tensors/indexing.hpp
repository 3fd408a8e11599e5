// Gathering and scattering. Two lanes may name one entry, so scattering goes in their order.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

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

  /// Where all lanes have one index: calls `use(entries, values, lanes)` for each vector.
  MANYFIT_INLINE void for_each_vector(auto use) const {
    for (Position at(nest.loops); at; ++at) {
      float* entry = table.at(at) + entry_of(*indices.at(at), entries) * stride;
      float* value = values.at(at);
      const int lanes = nest.lanes_of(at[nest.axis]);
      use(entry, value, lanes);
      if (lanes > kLanes) use(table.second(entry), values.second(value), lanes - kLanes);
    }
  }

  /// As in an embedding: each row has an entry of its own, which is a stretch of neighbours in a flat table.
  MANYFIT_INLINE bool takes_stretches() const {
    const int last = nest.loops.rank - 1;
    return values.is_padded && !table.is_padded && table.lane_stride == 0 && last > 0 &&
           nest.loops.extents[last] >= kLanes / 2 && table.strides[last] == 1 && indices.strides[last] == 0;
  }

  /// Calls `use(entries, values, lanes, lines)` for squares of those, which transposing takes from one to the other.
  MANYFIT_INLINE void for_each_square(auto use) const {
    Loops outer = nest.loops;
    const int64_t width = outer.take(outer.rank - 1);
    for (Position at(outer); at; ++at) {
      for (int first = 0, lanes = nest.lanes_of(at[nest.axis]); first < lanes; first += kLanes) {
        float* own[kLanes];
        for (int i = 0; i < kLanes; ++i) {
          const float index = indices.at(at)[smaller(first + i, lanes - 1) * indices.lane_stride];
          own[i] = table.at(at) + entry_of(index, entries) * stride;
        }
        const int64_t line_stride = values.strides[outer.rank - 1];
        for (int64_t line = 0; line < width; line += kLanes) {
          const auto lines = static_cast<int>(smaller<int64_t>(width - line, kLanes));
          use(own, Strided<float>{values.at(at) + first + line * line_stride, line_stride},
              smaller(lanes - first, kLanes), lines);
          for (float*& entry : own) entry += lines;
        }
      }
    }
  }
};

[[gnu::noinline]] inline void gather_entries(const Frame& frame, const Instruction& instruction) {
  const Indexing indexing(frame, instruction, 1, 0);
  if (indexing.takes_stretches()) {
    return indexing.for_each_square([](float* const* entries, Strided<float> values, int /*lanes*/, int lines) {
      Square square;
      unrolled<kLanes>([&](auto i) { square[i] = load_first(entries[i], lines); });
      transpose(square);
      for (int i = 0; i < lines; ++i) square[i].store(&values[i]);
    });
  }
  if (indexing.indices.lane_stride == 0) {
    indexing.for_each_vector([&](const float* entries, float* values, int lanes) {
      indexing.values.store(indexing.table.load(entries, lanes), values, lanes);
    });
  } else {
    indexing.for_each_entry([](float entry, float& value) { value = entry; });
  }
  // What a vector holds beside a row can decide how its sine is found, so nothing stale may stay there.
  if (indexing.values.is_padded) clear_spare_lanes(Factor(frame, instruction, 0), instruction, frame.rows);
}

[[gnu::noinline]] inline void scatter_entries(const Frame& frame, const Instruction& instruction) {
  const Indexing indexing(frame, instruction, 0, 1);
  const Access& table = indexing.table;
  if (indexing.takes_stretches()) {
    indexing.for_each_square([](float* const* entries, Strided<float> values, int lanes, int lines) {
      Square square;
      unrolled<kLanes>([&](auto i) { square[i] = Vec::load(&values[smaller<int>(i, lines - 1)]); });
      transpose(square);
      for (int i = 0; i < lanes; ++i) store_first(load_first(entries[i], lines) + square[i], entries[i], lines);
    });
  } else if (indexing.indices.lane_stride == 0 && table.lane_stride != 0) {
    indexing.for_each_vector([&](float* entries, const float* values, int lanes) {
      table.store(table.load(entries, lanes) + indexing.values.load(values, lanes), entries, lanes);
    });
  } else {
    indexing.for_each_entry([](float& entry, float value) { entry += value; });
  }
}

}  // namespace manyfit::cpu::MANYFIT_ISA
