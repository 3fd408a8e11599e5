// A member that keeps its best epoch looks too good on the rows that chose it. So each half of its validation rows also
// chooses an epoch by itself, and the weights of that epoch stand in for the member on the other half. A refitted
// member's stand-ins are those of its validation.
//
// TrainedMember::held_out has the weights for the first half and then those for the second or, if that is less, just
// their outputs: [validation rows, outputs], in the order of Split::halved.
#pragma once

#include <span>

#include "ensemble/model/model.hpp"

namespace manyfit {

constexpr size_t kHalves = 2;

inline bool has_stand_in_weights(const TrainedMember& member) {
  return !member.weights.empty() && member.held_out.size() == kHalves * member.weights.size();
}

inline bool has_stand_in_outputs(const TrainedMember& member) {
  return !member.held_out.empty() && !has_stand_in_weights(member);
}

/// What predicts this half of the member's validation rows, unless the outputs are stored.
template <class Record>
auto weights_for_half(Record& member, size_t half) {
  const size_t size = member.weights.size();
  return has_stand_in_weights(member) ? std::span(member.held_out).subspan(half * size, size)
                                      : std::span(member.weights);
}

/// Only a member that began in format version 1 can have chosen an epoch and lack stand-ins.
inline bool is_flattered(const TrainedMember& member) { return member.best_epoch && member.held_out.empty(); }

}  // namespace manyfit
