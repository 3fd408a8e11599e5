#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/features/features.hpp"
#include "ensemble/training/resampling.hpp"
#include "ensemble/training/warm_start.hpp"
#include "lib/engine/replicas.hpp"

namespace manyfit {

/// What a job that goes on from a checkpoint keeps of its beginning.
struct Beginning {
  std::map<std::string, std::string> recipe{};  ///< the settings that a recipe gave it then
  Rules rules = Rules::current;
  bool lacks_refit = false;  ///< which today's recipe may want
};

/// A table made ready for training: all that its members have in common.
class Job {
 public:
  Job(Table table, const Options& options, const Notify& notify, Beginning beginning = {});

  /// Checked, and completed by the recipe.
  const Options& options() const { return options_; }
  /// Other options for the same table, completed in the same way.
  Options completed(const Options& options) const;
  /// Those that were given and bear on the result, as `Options::set` takes them.
  const std::map<std::string, std::string>& given_options() const { return given_options_; }
  const Features& features() const { return features_; }

  Rules rules() const { return beginning_.rules; }
  bool refits() const { return rows_.refit && validates(); }
  /// Whether members are rescaled to their totals after training.
  bool balances() const;

  const std::optional<WarmStart>& warm_start() const { return warm_start_; }

  /// The table's usable rows, then those of any validation, test and calibration table.
  Dataset dataset() const { return data_.dataset(); }
  size_t dataset_bytes() const;
  /// Of the dataset, its names, its splits, and any weights that the members start from.
  uint32_t checksum() const { return checksum_; }

  /// Whether several devices, in this process or in all, each have some of the rows and all the members.
  bool divides_rows() const { return row_devices_ > 1; }
  size_t row_devices() const { return row_devices_; }
  /// The ranks that divide the rows, and those that divide the members. One of the two is this process alone.
  const World& row_holders() const { return divides_rows() ? world() : alone(); }
  const World& member_holders() const { return divides_rows() ? alone() : world(); }
  /// This process's rows among its `devices`.
  Division division(size_t devices) const;

  /// Members take these in turn by id.
  const std::vector<Split>& splits() const { return rows_.splits; }
  const Split& split_of(int id, bool refit = false) const {
    return refit ? *rows_.refit : splits()[id % splits().size()];
  }
  /// The same, or the member's bootstrap draw from it, which lives only as long as it is held.
  std::shared_ptr<const Split> rows_of(int id, bool refit = false) const;
  bool validates() const { return options_.bootstrap || !splits()[0].valid.empty(); }
  /// Where a row of the dataset stands in its table.
  uint32_t position_of(uint32_t row) const { return row < in_place_ ? row : data_.positions[row - in_place_]; }
  /// Of the table that the validation rows come from.
  size_t validation_table_rows() const { return validation_table_rows_; }
  const RowList& test_rows() const { return rows_.test; }
  const RowList& calibration_rows() const { return rows_.calibration; }

  /// The loss of a network whose outputs are all zero.
  double trivial_loss() const { return trivial_loss_; }

 private:
  /// All that reads the table's cells, but for encoding them.
  void study(const Table& table, const Options& options, const Notify& notify);
  void describe_global_batch(const Options& given, const Notify& notify) const;
  uint32_t work_out_checksum() const;
  /// Adds a table of held-out rows to the dataset, and returns where they are.
  RowList append(const Table& table, std::string_view flag, const Notify& notify);
  Table table_of(const HeldOut& held_out) const;
  /// Returns whether it lacks the training table's weights.
  bool add_validation_table(const Notify& notify);
  /// Gives each validation row the mean weight of a training row, for a refit on both.
  void weigh_like_training(const Split& split);
  double row_weight_of(const RowList& rows) const;
  void warn_of_flattery(const Options& given, const Notify& notify) const;
  /// With what a warm start and a checkpoint settle.
  Options with_history(const Options& options) const;
  Options with_own_recipe(const Options& options) const;

  std::map<std::string, std::string> given_options_;
  Beginning beginning_;
  size_t validation_table_rows_;
  size_t row_devices_;
  size_t table_rows_ = 0;  ///< usable ones
  double evenness_ = 1;    ///< as in TableSize
  std::optional<WarmStart> warm_start_;
  Options options_;
  Features features_;
  Encoded data_;
  size_t in_place_ = 0;  ///< leading rows that are where the table had them, and so have no entry in data_.positions
  Resampling rows_;
  double trivial_loss_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace manyfit
