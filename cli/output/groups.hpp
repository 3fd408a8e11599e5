// What people are told of the groups of `per`. All of it is empty for a model without any.
#pragma once

#include <string>

#include <manyfit/ensemble.hpp>

namespace manyfit::cli {

/// "12 values of store, with 8 to 5000 rows; 1 without members"
std::string describe_groups(const Ensemble& model);

// A table after a blank line, with a row for each group. Of many it has only the worst, unless `all` are wanted.

/// Each on the most honest rows that it has.
std::string describe_training_of_groups(const Ensemble& model, bool all);
std::string describe_group_scores(const Evaluation& scores, bool all);

}  // namespace manyfit::cli
