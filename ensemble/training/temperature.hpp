#pragma once

#include "ensemble/model/model.hpp"
#include "ensemble/training/job.hpp"

namespace manyfit {

/// Gives the model the temperature at which its members, mixed, fit their validation rows best (Guo et al. 2017).
void fit_temperature(const Job& job, Model& model, size_t most_rows);

}  // namespace manyfit
