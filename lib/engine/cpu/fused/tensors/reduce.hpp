// Sums and maxima along any of an instruction's loops, in an order that the shapes alone decide.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// `Combine` is functions::Add or functions::Maximum.
template <class Combine>
[[gnu::noinline]] void reduce(const Frame& frame, const Instruction& instruction, float nothing) {
  constexpr int64_t kRun = 128;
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
    // A float stops growing after 2^24 equal terms, so a long sum goes in runs, and in runs of runs.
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
        if (++terms % kRun != 0) continue;
        carry(totals, runs[0]);
        if (terms % (kRun * kRun) == 0) carry(runs[0], runs[1]);
      }
    }
    if (terms >= kRun) {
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

}  // namespace manyfit::cpu::MANYFIT_ISA
