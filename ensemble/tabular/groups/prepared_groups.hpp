// With `per`, each group's rows are prepared as if they were all there is, and their arrays are then laid end to end.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ensemble/tabular/groups/group_notices.hpp"
#include "ensemble/tabular/groups/grouped_rows.hpp"
#include "ensemble/tabular/prepared_table.hpp"

namespace manyfit {

class PreparedGroups {
 public:
  static constexpr size_t kRowsToTrain = 10;
  static constexpr size_t kRowsToValidate = 40;

  /// A group that trains.
  struct Group {
    size_t position;  ///< in Features::groups
    std::unique_ptr<PreparedTable> table{};
    RowList origins{};  ///< where the rows that it may validate on are in their table
    bool holds_nothing_out = false;
  };

  /// Refuses the options that have no meaning for groups.
  static void check(const Options& options, const History& history);

  /// `whole` has its groups. It names those that cannot train or validate, and refuses only if none can train.
  PreparedGroups(Table table, const Options& options, const Features& whole, const History& history,
                 const Notify& notify);

  const std::vector<Group>& groups() const { return groups_; }
  /// For each of Features::groups, its rows with targets.
  const std::vector<size_t>& sizes() const { return sizes_; }
  /// Of the table that the validation rows come from.
  size_t table_rows() const { return table_rows_; }
  /// Of that table's rows, if they are to be written.
  const std::shared_ptr<const Ids>& ids() const { return ids_; }
  /// The rows with targets in a table that was given for "valid" or "test".
  std::optional<size_t> rows_given_for(const std::string& option) const;

  /// Gives the whole table's features what is settled only as rows are prepared.
  void complete(Features& whole) const;
  /// Each group's complete options.
  std::vector<Options> options() const;
  /// What a checkpoint keeps of them.
  GroupRecipes recipes() const;
  /// Those that were given, and those of the recipe that are the same for all groups.
  Options shared_options(Options given) const;
  /// Moves the arrays into `arrays`, where each group goes on seeing its own. The result has one of `groups` for each.
  TrainingData join(Encoded& arrays);
  uint32_t checksum() const;

 private:
  using HeldOutTables = std::map<std::string, GroupedRows>;

  /// What went wrong with a group.
  struct Trouble {
    std::string message{};
    bool is_fatal = false;
  };

  HeldOutTables take_held_out_tables(Options& options, const Notify& notify);
  void prepare_all(const GroupedRows& rows, const HeldOutTables& held_out, const Options& options,
                   const History& history, const Notify& notify);
  Trouble prepare(Group& group, const Table& rows, Options options, const History& history,
                  GroupNotices& notices) const;
  void account_for(const std::vector<Trouble>& troubles, const Notify& notify);
  void warn_of_small_groups(const Options& options, const Notify& notify) const;
  void warn_of_lacking_classes(const Notify& notify) const;

  Features whole_;
  Features shared_;
  std::vector<Group> groups_;
  std::vector<size_t> sizes_;
  size_t table_rows_;
  std::shared_ptr<const Ids> ids_;
  std::map<std::string, size_t> rows_given_;
};

}  // namespace manyfit
