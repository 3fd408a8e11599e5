// What a table's targets are like.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Gives each target's classes the weights that `class_weight` asks for. `counts` has the rows of each class, for each
/// target.
void weigh_classes(Features& features, std::span<const std::string> request,
                   std::span<const std::vector<size_t>> counts);

/// Refuses a task or a loss for which a target's logarithm has no meaning.
void check_log_target(const Features& features);

/// Refuses targets for which a threshold has no meaning.
void require_two_classes(const Features& features);

/// Warns of each feature that all but equals a target, judged on a sample of the rows. Such a feature is usually made
/// from the target, and gives a score that new data will not repeat. `columns` lies parallel to `features.columns`.
void warn_of_leaks(const Features& features, std::span<const Column> columns, const Notify& notify);

/// The effective fraction of the rows that pull on a constant prediction: about 0.6 for a Gaussian target, 4p for an
/// event of rate p, and little where a few rows have most of the weight or of the total.
double evenness_of(const Features& features, const Table& table);

/// Whether there are three classes or more, each with many rows and none far rarer than the rest. Not under weights.
bool has_common_classes(const Features& features, const Table& table);

}  // namespace manyfit
