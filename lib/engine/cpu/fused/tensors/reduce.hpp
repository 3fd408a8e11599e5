// Sums and maxima along any of an instruction's loops, in an order that the shapes alone decide.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"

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
    if (across_lanes) {
      const Vec so_far(instruction.accumulates && frame.continues ? *to : nothing);
      *to = combine(so_far, Vec(combine_lanes(combine(totals[0], totals[1]), combine))).lanes[0];
      continue;
    }
    const int lanes = nest.lanes_of(out[nest.axis]);
    y.store(totals[0], to, lanes);
    if (lanes > kLanes) y.store(totals[1], y.second(to), lanes - kLanes);
  }
}

/// For each of `lines` neighbouring lines, the sum over the rows. A square of them shares the adding up of the lanes.
[[gnu::noinline]] inline void sum_rows(Panels x, int lines, int rows, bool adds, float* y) {
  for (int line = 0; line < lines; line += kLanes) {
    const int count = smaller(lines - line, kLanes);
    Square sums;
    unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
    for (int lane = 0; lane < rows; lane += kLanes) {
      const Mask real = first_lanes(rows - lane);
      const Vec* own = x.vector(line, lane);
      unrolled<kLanes>([&](auto i) { sums[i] = select(real, sums[i] + own[i * kPanelVectors], sums[i]); });
    }
    const Vec totals = row_sums(sums);
    store_first(adds ? totals + load_first(y + line, count) : totals, y + line, count);
  }
}

/// For each of `width` neighbouring columns, the sum over `terms` lines that are `stride` apart.
[[gnu::noinline]] inline void sum_columns(const float* x, int64_t stride, int terms, int64_t width, float* y) {
  constexpr int kChains = 4;
  for (int64_t column = 0; column < width; column += kLanes) {
    const float* from = x + column;
    Vec sums[kChains]{};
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
  const int64_t width = instruction.extents[1];
  if (instruction.rank == 2 && y.space != program::Space::lanes && y.strides[0] == 0 && y.strides[1] == 1 &&
      x.strides[1] == 1 && width > 0) {
    float* to = frame.flat(y);
    const int64_t terms = instruction.extents[0];
    if (x.space == program::Space::lanes && x.first_line % kLanes == 0 && frame.rows <= kTermsInRun * kLanes) {
      const Panels all = frame.buffer(instruction, 1);
      return sum_rows({all.at(static_cast<int>(x.first_line), 0), all.stride}, static_cast<int>(width), frame.rows,
                      instruction.accumulates && frame.continues, to);
    }
    if (x.space == program::Space::workspace && terms > 0 && terms <= kTermsInRun * 4)
      return sum_columns(frame.flat(x), x.strides[0], static_cast<int>(terms), width, to);
  }
  reduce<functions::Add>(frame, instruction, 0);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
