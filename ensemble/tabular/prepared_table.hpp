#pragma once

#include <manyfit/options.hpp>

#include "ensemble/tabular/history.hpp"
#include "ensemble/tabular/recipe.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

struct Ids;

/// The rows that are there only to be scored, and what scoring needs to know of all that were held out.
struct Holdout {
  RowList test{};
  RowList calibration{};
  int repeats = 1;           ///< how often each row validates
  bool exchangeable = true;  ///< the rows come neither in groups nor in time order

  size_t table_rows = 0;             ///< of the table that the validation rows come from
  size_t in_place = 0;               ///< so many rows of the arrays are where their table had them
  RowList positions{};               ///< of the others in their tables
  std::shared_ptr<const Ids> ids{};  ///< of that table's rows, if they are to be written

  uint32_t position_of(uint32_t row) const { return row < in_place ? row : positions[row - in_place]; }
};

/// A table or a file, which is read with the types of `features`.
Table table_of(HeldOut held_out, const Features& features, bool with_ids = false);

class PreparedGroups;

/// A table turned into arrays. Its usable rows come first, then those of any validation, test and calibration table.
class PreparedTable {
 public:
  PreparedTable(Table table, const Options& options, const Notify& notify, History history = {});

  /// Checked, and completed by the history and the recipe.
  const Options& options() const { return options_; }
  /// Other options for the same table, completed in the same way.
  Options completed(const Options& options) const;

  const Features& features() const { return features_; }
  const TrainingData& data() const { return data_; }
  const Holdout& holdout() const { return holdout_; }
  const History& history() const { return history_; }
  /// Of the arrays, their names, the splits, and any weights that the members start from.
  uint32_t checksum() const { return checksum_; }
  /// Null without `per`. With it, only they have splits, a holdout and options that are complete.
  const PreparedGroups* groups() const { return groups_.get(); }

  /// Its arrays, of floats, are in this memory from now on.
  void move_arrays(float* x, float* y);

 private:
  void check_networks(const Options& given) const;
  void prepare_groups(Table table, const Options& options, const Notify& notify);
  /// All that reads the table's cells, but for encoding them.
  void study(const Table& table, const Options& options, const Notify& notify);
  Options with_own_recipe(const Options& options) const;
  void add_held_out_tables(const Notify& notify);
  /// Adds a table's rows to the arrays, and returns where they are.
  RowList append(const Table& table, std::string_view option, const Notify& notify);
  bool writes_ids() const { return !options_.oof.empty() && !features_.id.empty(); }
  /// Gives each validation row the mean weight of a training row, for a refit on both.
  void weigh_like_training(const Split& split);
  uint32_t work_out_checksum() const;
  void check_options(const Options& given, const Notify& notify) const;

  History history_;
  TableSize size_;
  Options options_;
  Features features_;
  Encoded encoded_;
  TrainingData data_;
  Holdout holdout_;
  uint32_t checksum_ = 0;
  std::shared_ptr<PreparedGroups> groups_;
};

}  // namespace manyfit
