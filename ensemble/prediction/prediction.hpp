// Predictions in the user's units, and as CSV.
#pragma once

#include <string>
#include <vector>

#include <manyfit/results.hpp>
#include <manyfit/table.hpp>

#include "ensemble/prediction/mixture.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

Prediction predict_rows(Predictor& predictor, const float* x, size_t rows, bool per_member);

/// Without the members' own outputs.
Prediction to_prediction(const Model& model, const Mixture& mixture);

/// With a row for every row of the table.
Prediction out_of_fold_prediction(const Model& model);

/// The header of the CSV. Refuses two columns with one name.
std::vector<std::string> csv_columns(const Features& features, const std::vector<int>& member_ids);
void write_csv_row(const Features& features, const Prediction& prediction, size_t row, CsvWriter& csv);

}  // namespace manyfit
