#pragma once

#include "ensemble/explanation/factors.hpp"
#include "ensemble/explanation/subject.hpp"

namespace manyfit::explanation {

/// Permutation importance (Breiman 2001), on about so many rows of a subject that has targets. `into` says how many
/// shuffles, and gets the metric, the score, the rows and the importance.
void measure_importance(const Subject& subject, const std::vector<Factor>& factors, size_t rows, Explanation& into);

}  // namespace manyfit::explanation
