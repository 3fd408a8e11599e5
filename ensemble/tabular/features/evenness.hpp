#pragma once

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// The effective share of the rows that pull on a constant prediction: about 0.6 for a Gaussian target, 4p for an event
/// of rate p, and little where a few rows have most of the weight or of the total.
double evenness_of(const Features& features, const Table& table);

}  // namespace manyfit
