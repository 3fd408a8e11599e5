#pragma once

#include "ensemble/explanation/factors.hpp"
#include "ensemble/explanation/subject.hpp"

namespace manyfit::explanation {

/// About how many values a feature is set to.
size_t points_for(const FeatureColumn& column);

/// Partial dependence (Friedman 2001) on factors that are single columns, over about so many rows. `into` gets the
/// outputs, the rows and the curves.
void measure_dependence(const Subject& subject, const std::vector<Factor>& factors, size_t rows, Explanation& into);

}  // namespace manyfit::explanation
