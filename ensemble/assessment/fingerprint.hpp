// Recognising the rows that a model was trained on, in any order, among any others and from any file format.
#pragma once

#include <optional>

#include "ensemble/model/model.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// Those that any member with a share has learned from, rising.
RowList trained_rows(const Model& model, const TrainingData& data);

/// If the ranks divide the rows, all must call this.
Fingerprint fingerprint_of(const Features& features, const TrainingData& data, const RowList& rows);

/// The fraction of these rows that were trained on: 0 if no more are known than would be by chance, and empty if the
/// fingerprint cannot tell.
std::optional<double> trained_fraction(const Model& model, const Dataset& data, bool has_targets);

}  // namespace manyfit
