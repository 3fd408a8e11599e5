// Sums and maxima along any of an instruction's loops, in an order that the shapes alone decide.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A float stops growing after 2^24 equal terms, so a long sum goes in runs of so many, and in runs of runs.
constexpr int64_t kTermsInRun = 128;

/// `Combine` is functions::Add or functions::Maximum.
template <class Combine>
[[gnu::noinline]] void reduce(const Frame& frame, const Instruction& instruction, float nothing) {
  const Nest nest(frame, instruction);
  const Access y = nest.access(0);
  const Access x = nest.access(1);
  const bool across_lanes = y.lane_stride == 0;
  Loops kept = nest.loops;
  Loops reduced = kept.take_reduced(y.strides);
  const int inner = inner_loop_of(reduced);
  const int64_t length = reduced.take(inner);
  const auto combine = [](Vec a, Vec b) { return Combine::value(a, b); };

  for (Position out(kept); out; ++out) {
    Vec totals[kPanelVectors]{Vec(nothing), Vec(nothing)};
    Vec runs[2][kPanelVectors]{{totals[0], totals[1]}, {totals[0], totals[1]}};
    const auto carry = [&](Vec * from, Vec * to) __attribute__((always_inline)) {
      for (int i = 0; i < kPanelVectors; ++i) {
        to[i] = combine(to[i], from[i]);
        from[i] = Vec(nothing);
      }
    };
    int64_t terms = 0;
    for (Position in(reduced); in; ++in) {
      float* from = x.at(out) + in.offset(x.strides);
      for (int64_t i = 0; i < length; ++i, from += x.strides[inner]) {
        const int lanes = nest.lanes_of(out[nest.axis] + in[nest.axis] + (inner == nest.axis ? i : 0));
        const auto add = [&](Vec & total, const float* vector, int real) __attribute__((always_inline)) {
          const Vec values = x.load(vector, real);
          total = combine(total, real < kLanes ? select(first_lanes(real), values, Vec(nothing)) : values);
        };
        add(totals[0], from, lanes);
        if (lanes > kLanes) add(totals[1], x.second(from), lanes - kLanes);
        if (++terms % kTermsInRun != 0) continue;
        carry(totals, runs[0]);
        if (terms % (kTermsInRun * kTermsInRun) == 0) carry(runs[0], runs[1]);
      }
    }
    if (terms >= kTermsInRun) {
      carry(runs[1], runs[0]);
      carry(runs[0], totals);
    }

    float* to = y.at(out);
    const bool goes_on = instruction.adds_to_result(frame.continues);
    if (across_lanes) {
      const Vec so_far(goes_on ? *to : nothing);
      *to = combine(so_far, Vec(combine_lanes(combine(totals[0], totals[1]), combine))).lanes[0];
      continue;
    }
    const int lanes = nest.lanes_of(out[nest.axis]);
    const auto put = [&](Vec total, float* vector, int real) __attribute__((always_inline)) {
      y.store(goes_on ? combine(y.load(vector, real), total) : total, vector, real);
    };
    put(totals[0], to, lanes);
    if (lanes > kLanes) put(totals[1], y.second(to), lanes - kLanes);
  }
}

/// For each of `lines` neighbouring lines, the sum over the rows and `positions`. It reads x in the order of memory,
/// with a vector of sums for each line in the cache, and a square of those shares the adding up of the lanes.
[[gnu::noinline]] inline void sum_rows(const Frame& frame, const Factor& x, Walk<1>& positions, int64_t lines,
                                       bool adds, float* y) {
  constexpr int kMostLines = 16 * kLanes;
  auto* sums = reinterpret_cast<Vec*>(frame.scratch);
  for (int64_t first = 0; first < lines; first += kMostLines) {
    const auto count = static_cast<int>(smaller<int64_t>(lines - first, kMostLines));
    bool goes_on = adds;
    int64_t terms = 0;
    const auto hand_over = [&] {
      for (int line = 0; line < count; line += kLanes) {
        Square square;
        unrolled<kLanes>([&](auto i) { square[i] = sums[smaller(line + i, count - 1)]; });
        float* to = y + first + line;
        const int own = smaller(count - line, kLanes);
        store_first(goes_on ? row_sums(square) + load_first(to, own) : row_sums(square), to, own);
      }
      goes_on = true;
      terms = 0;
    };
    for (int row = 0; row < frame.rows; row += kPanel) {
      const Mask real[]{first_lanes(frame.rows - row), first_lanes(frame.rows - row - kLanes)};
      const int second = row + kLanes < frame.rows ? kLanes : 0;
      do {
        const float* from = x.first + x.to_row(row) + positions.at[0] + first * kPanel;
        for (int line = 0; line < count; ++line, from += kPanel) {
          const Vec term = select(real[0], Vec::load(from), Vec(0)) + select(real[1], Vec::load(from + second), Vec(0));
          sums[line] = terms > 0 ? sums[line] + term : term;
        }
        if (++terms == 4 * kTermsInRun) hand_over();
      } while (positions.next());
    }
    if (terms > 0) hand_over();
  }
}

/// For each of `width` neighbouring columns, the sum over `terms` lines that are `stride` apart.
[[gnu::noinline]] inline void sum_columns(const float* x, int64_t stride, int terms, int64_t width, bool adds,
                                          float* y) {
  constexpr int kChains = 4;
  for (int64_t column = 0; column < width; column += kLanes) {
    const float* from = x + column;
    Vec sums[kChains]{};
    if (adds) sums[0] = Vec::load(y + column);
    int term = 0;
    for (; term + kChains <= terms; term += kChains)
      unrolled<kChains>([&](auto i) { sums[i] = sums[i] + Vec::load(from + (term + i) * stride); });
    for (; term < terms; ++term) sums[0] = sums[0] + Vec::load(from + term * stride);
    store_some((sums[0] + sums[1]) + (sums[2] + sums[3]), y + column, width - column);
  }
}

/// The gradient of a bias, in lanes or flat, is a sum down the short side of a matrix. That has paths of its own.
MANYFIT_INLINE void sum(const Frame& frame, const Instruction& instruction) {
  const program::Operand& y = frame.operand(instruction, 0);
  const program::Operand& x = frame.operand(instruction, 1);
  const int last = instruction.rank - 1;
  bool keeps_last = last > 0 && y.space != program::Space::lanes && y.strides[last] == 1 && x.strides[last] == 1;
  for (int axis = 0; axis < last; ++axis) keeps_last &= y.strides[axis] == 0;
  if (keeps_last && instruction.extents[last] > 0) {
    const int64_t width = instruction.extents[last];
    const bool adds = instruction.adds_to_result(frame.continues);
    if (x.space == program::Space::lanes) {
      const Factor terms(frame, instruction, 1);
      Walk<1> positions;
      for (int axis = 1; axis < last; ++axis) positions.add(instruction.extents[axis], &terms, axis);
      return sum_rows(frame, terms, positions, width, adds, frame.flat(y));
    }
    const int64_t terms = instruction.extents[0];
    if (last == 1 && x.space == program::Space::workspace && terms > 0 && terms <= kTermsInRun * 4)
      return sum_columns(frame.flat(x), x.strides[0], static_cast<int>(terms), width, adds, frame.flat(y));
  }
  reduce<functions::Add>(frame, instruction, 0);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
