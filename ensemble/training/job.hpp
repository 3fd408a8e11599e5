#pragma once

#include <memory>
#include <span>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/features/features.hpp"
#include "ensemble/training/splits.hpp"

namespace manyfit {

/// Rows copied out of a dataset.
struct Sample {
  std::vector<float> x;
  std::vector<float> y;
};

/// A table made ready for training: all that its members have in common.
class Job {
 public:
  Job(Table table, const Options& options, const Notify& notify);

  /// Checked, and completed by the recipe.
  const Options& options() const { return options_; }
  const Features& features() const { return features_; }
  Loss loss() const { return loss_; }

  /// The table's usable rows, then those of a validation table and of a test table.
  Dataset dataset() const;
  size_t dataset_bytes() const;
  Sample sample(std::span<const uint32_t> rows) const;

  const Split& split() const { return split_; }
  const RowList& test_rows() const { return test_rows_; }

  /// The loss of a network whose outputs are all zero.
  double trivial_loss() const { return trivial_loss_; }

 private:
  /// Adds a table of held-out rows to the dataset, and returns where they are.
  RowList append(const HeldOut& held_out, std::string_view flag, const Notify& notify);

  Options options_;
  Features features_;
  Loss loss_ = Loss::mse;
  Encoded data_;
  Split split_;
  RowList test_rows_;
  double trivial_loss_ = 0;
};

}  // namespace manyfit
