#include "ensemble/tabular/resampling.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/tabular/features/labels.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/network_options.hpp"
#include "ensemble/tabular/split_scaling.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

void refuse_contradictions(const Options& options) {
  using Way = std::pair<bool, const char*>;  // whether it is given, and its name
  const auto at_most_one = [](std::initializer_list<Way> ways, std::string_view because) {
    const auto given = collect_if<const char*>(ways, &Way::first, &Way::second);
    if (given.size() > 1) refuse("{} and {} do not go together: {}", given[0], given[1], because);
  };
  const bool valid = options.valid && options.valid.fraction != 0;
  const std::pair fold_column{options.fold_column.has_value(), "⟦fold_column⟧"};
  const std::pair row_sets{!options.row_sets.empty(), "row_sets"};
  const std::pair group{options.group.has_value(), "⟦group⟧"};
  const std::pair in_time{is_in_time(options), options.time_column ? "⟦time_column⟧" : "⟦time_order⟧"};
  at_most_one({{options.folds.has_value(), "⟦folds⟧"}, fold_column, row_sets, {valid, "⟦valid⟧"}},
              "each chooses the validation rows. Keep one; ⟦test⟧ sets rows aside beside any of them.");
  at_most_one({group, in_time, row_sets}, "each decides which rows may be held out. Keep one.");
  at_most_one({{options.repeats > 1, "⟦repeats⟧"}, in_time}, "there is only one way to cut time. Drop ⟦repeats⟧.");
  at_most_one({row_sets, {options.test.fraction.value_or(0) > 0, "a fraction for ⟦test⟧"}}, "give a test table.");
  at_most_one({row_sets, {options.calibration.fraction.value_or(0) > 0, "a fraction for ⟦calibration⟧"}},
              "give a calibration table.");
  if (options.repeats > 1 && !options.folds) refuse("⟦repeats⟧ deals the folds again, so it needs ⟦folds⟧.");
  const bool folds_validate = options.row_sets.empty() ? has_folds(options) : !options.row_sets.front().valid.empty();
  if (options.refit == true && !valid && !folds_validate && !options.bootstrap)
    refuse("⟦refit⟧ adds the validation rows to the training rows, and there are none. {}, or drop ⟦refit⟧.",
           how_to_validate(options));
  if (options.bootstrap && !valid && !has_folds(options)) {
    at_most_one({{true, "⟦bootstrap⟧"}, group, in_time},
                "rows out of the bag ignore it. Add ⟦valid=0.2⟧ or ⟦folds=5⟧.");
  }
}

/// A table's columns, seen through its usable rows.
class Columns {
 public:
  Columns(const Table& table, const Features& features) : table_(table), features_(features) {}

  /// Where each usable row is in the table.
  const RowList& positions() {
    if (!positions_.empty()) return positions_;
    const RowMask usable =
        rows_with_targets(features_, match_cells(features_, data_of(table_), Encode::inputs_and_targets));
    return positions_ = indices_where<uint32_t>(usable.size(), [&](size_t row) { return usable[row] != 0; });
  }

  /// Numbers each row's value by its place among the column's distinct values.
  RowList ranks(const std::string& name, std::string_view option) {
    const std::vector<double> values = sort_keys(column(name, option));
    std::vector<double> distinct;
    for (const uint32_t row : positions()) {
      if (std::isnan(values[row])) {
        refuse("'{}' has no value at {}, and {} needs one in every row.", name, data_of(table_).origins.locate(row),
               option);
      }
      distinct.push_back(values[row]);
    }
    std::ranges::sort(distinct);
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    return collect<uint32_t>(
        positions(), [&](uint32_t row) { return std::ranges::lower_bound(distinct, values[row]) - distinct.begin(); });
  }

  const Column& column(const std::string& name, std::string_view option) const {
    const auto position = table_.find(name);
    if (!position) {
      const std::vector<std::string> names = table_.names();
      refuse("{} names the column '{}', which the table lacks.{}", option, name,
             suggest(name, std::vector<std::string_view>(names.begin(), names.end())));
    }
    return data_of(table_).columns[*position];
  }

  /// From the caller's rows, which count all of the table's. Those without a target are passed over.
  RowList usable(const std::vector<size_t>& rows, size_t set) {
    RowList found;
    for (const size_t row : rows) {
      if (row >= table_.rows()) refuse("row_sets[{}] has row {}, but the table has {} rows.", set, row, table_.rows());
      const auto place = std::ranges::lower_bound(positions(), row);
      if (place != positions().end() && *place == row) found.push_back(place - positions().begin());
    }
    return found;
  }

 private:
  /// Numbers and dates as they are, and labels by their place among the sorted ones.
  static std::vector<double> sort_keys(const Column& column) {
    std::vector<double> values(column.cells.rows());
    all_gather(column.cells).read(0, values);
    if (!column.labels) return values;
    const Dictionary& labels = *column.labels;
    auto sorted = collect<std::string>(indices(labels.size()), [&](size_t code) { return labels[code]; });
    std::erase(sorted, "");
    sort_labels(sorted);
    std::vector<double> places(labels.size(), NAN);
    for (double next = 0; const std::string& label : sorted) places[labels.find(label).value_or(0)] = next++;
    for (double& value : values) value = std::isnan(value) ? NAN : places[static_cast<size_t>(value)];
    return values;
  }

  const Table& table_;
  const Features& features_;
  RowList positions_;
};

RowKeys keys_of(Columns& columns, const Options& options, const Features& features) {
  RowKeys keys;
  if (options.group) keys.group = columns.ranks(*options.group, "⟦group⟧");
  if (options.time_order) keys.time = row_range(0, features.rows);
  if (options.time_column) {
    if (columns.column(*options.time_column, "⟦time_column⟧").labels) {
      refuse("⟦time_column⟧ needs numbers or dates, and '{}' holds text. If the rows are in order, use ⟦time_order⟧.",
             *options.time_column);
    }
    keys.time = columns.ranks(*options.time_column, "⟦time_column⟧");
  }
  if (has_folds(options) && features.task == Task::classification && features.targets.size() == 1) {
    keys.label = columns.ranks(features.target(0).name, "⟦target⟧");
  }
  return keys;
}

void refuse_overlap(const RowSet& set, size_t index) {
  std::vector<size_t> train = set.train;
  std::ranges::sort(train);
  for (const size_t row : set.valid) {
    if (std::ranges::binary_search(train, row))
      refuse("row_sets[{}] has row {} both to train and to validate on.", index, row);
  }
}

/// Each split lists its rows, so many folds of a long table are refused before they are dealt.
void check_room_for_folds(size_t folds, size_t rows, std::string_view cause) {
  if (folds > kMaxFolds) refuse("{} make {} folds, and the limit is {}.", cause, folds, kMaxFolds);
  const double bytes = static_cast<double>(folds) * static_cast<double>(rows * sizeof(uint32_t));
  if (const auto free = static_cast<double>(available_memory()); bytes > free) {
    refuse("{} folds of {} rows take {} to list, and {} is free. Use fewer folds.", folds, rows, format_bytes(bytes),
           format_bytes(free));
  }
}

std::vector<Split> splits_of(Columns& columns, const Options& options, const RowKeys& keys, RowList rows) {
  const Random random{options.seed};
  std::vector<Split> splits;
  if (options.folds) {
    check_room_for_folds(static_cast<size_t>(*options.folds) * options.repeats, rows.size(), "⟦folds⟧ and ⟦repeats⟧");
    for (int repeat = 0; repeat < options.repeats; ++repeat) {
      std::ranges::move(k_folds(rows, *options.folds, keys, random.draw(Purpose::folds, repeat)),
                        std::back_inserter(splits));
    }
  } else if (options.fold_column) {
    const RowList fold_of = columns.ranks(*options.fold_column, "⟦fold_column⟧");
    const uint32_t count = std::ranges::max(fold_of) + 1;
    if (count < 2 || count > kMaxFolds) {
      refuse("⟦fold_column⟧ needs from 2 to {} different values, and '{}' has {}.", kMaxFolds, *options.fold_column,
             count);
    }
    check_room_for_folds(count, rows.size(), "The values of ⟦fold_column⟧");
    splits = given_folds(rows, fold_of);
  } else if (!options.row_sets.empty()) {
    for (const RowSet& set : options.row_sets) {
      splits.push_back({columns.usable(set.train, splits.size()), columns.usable(set.valid, splits.size())});
      refuse_overlap(set, splits.size() - 1);
    }
  } else {
    RowList valid =
        hold_out(rows, options.valid.fraction.value_or(0), keys, random.draw(Purpose::holdout, 0), "⟦valid⟧");
    splits.push_back({std::move(rows), std::move(valid)});
  }
  for (size_t i = 0; i < splits.size(); ++i) {
    if (splits[i].train.empty()) refuse("Fold {} has no row to train on.", i);
    if (splits[i].valid.empty() != splits[0].valid.empty()) refuse("Give validation rows in all row_sets, or in none.");
    halve(splits[i], keys);
  }
  return splits;
}

void warn_of_unseen_classes(std::span<const Split> splits, const RowList& label, const Features& features,
                            const Notify& notify) {
  for (const Split& split : splits) {
    std::vector<bool> seen(features.classes().size());
    for (const uint32_t row : split.train) seen[label[row]] = true;
    const auto unseen = static_cast<size_t>(std::find(seen.begin(), seen.end(), false) - seen.begin());
    if (unseen == seen.size()) continue;
    return tell(notify,
                "The class '{}' has too few rows ({}) to be in the training rows of every fold. Some members "
                "never see it, and give it almost no probability.",
                features.classes()[unseen], std::ranges::count(label, unseen));
  }
}

/// For each row, how many of the splits train or validate on it.
std::vector<uint32_t> uses_of_rows(std::span<const Split> splits, size_t rows) {
  std::vector<uint32_t> uses(rows);
  for (const Split& split : splits) {
    std::vector<bool> has(rows);
    for (const RowList* part : {&split.train, &split.valid}) {
      for (const uint32_t row : *part) has[row] = true;
    }
    for (size_t row = 0; row < rows; ++row) uses[row] += has[row] ? 1 : 0;
  }
  return uses;
}

Split all_rows_of(std::span<const Split> splits, size_t rows) {
  const std::vector<uint32_t> uses = uses_of_rows(splits, rows);
  return {indices_where<uint32_t>(rows, [&](size_t row) { return uses[row] > 0; })};
}

/// The members of ordinary folds are alike, so the score of each row's own stands for their mean. Those of different
/// stretches of a table are not.
void warn_of_unscored_mean(std::span<const Split> splits, const Options& options, size_t rows, const Notify& notify) {
  const bool in_time = is_in_time(options);
  if (splits.size() == 1 || (in_time ? options.refit == true : options.row_sets.empty())) return;
  const auto in_some = [&](uint32_t uses) { return uses > 0 && uses < splits.size(); };
  if (std::ranges::none_of(uses_of_rows(splits, rows), in_some)) return;
  tell(notify, "The saved ensemble is not what was scored. {} Each row is scored by its own members, but {}.",
       in_time ? "Its members have seen different stretches of time, and none the latest."
               : "The row_sets give its members different parts of the table.",
       in_time ? "prediction takes the mean of all. ⟦refit⟧ trains them up to the last row"
       : options.refit == true
           ? "the refit trains all members on all parts. ⟦test⟧ scores those"
           : "prediction takes the mean of all. ⟦per_member⟧ gives each one's own, and ⟦test⟧ scores the mean");
}

}  // namespace

std::string_view how_to_validate(const Options& options) {
  return options.row_sets.empty() ? "Add ⟦folds=5⟧" : "Give the row_sets validation rows";
}

std::vector<std::string> dividing_columns(const Options& options) {
  std::vector<std::string> names;
  if (options.group) names.push_back(*options.group);
  if (options.fold_column) names.push_back(*options.fold_column);
  if (options.per) names.push_back(*options.per);
  return names;
}

Resampling resample(const Table& table, const Options& options, Features& features, Rules rules, const Notify& notify) {
  refuse_contradictions(options);
  Columns columns(table, features);
  const RowKeys keys = keys_of(columns, options, features);
  RowList rows = row_range(0, features.rows);
  RowList test =
      hold_out(rows, options.test.fraction.value_or(0), keys, Random{options.seed}.draw(Purpose::holdout, 1), "⟦test⟧");
  RowList calibration = hold_out(rows, options.calibration.fraction.value_or(0), keys,
                                 Random{options.seed}.draw(Purpose::holdout, 2), "⟦calibration⟧");
  std::vector<Split> splits = splits_of(columns, options, keys, std::move(rows));
  // A model that training starts from has met its classes, and the table may have only some of them. So may a group.
  if (notify && !keys.label.empty() && options.init.empty() && !options.per)
    warn_of_unseen_classes(splits, keys.label, features, notify);

  const ScalingPlan plan{rules, channels_of(options)};
  if (options.init.empty()) fit_scalings(table, features, plan, splits);

  std::optional<Split> refit;
  if (options.refit == true) {
    refit = all_rows_of(splits, features.rows);
    if (options.init.empty()) fit_own_scaling(table, features, plan, *refit);
  }
  if (notify) warn_of_unscored_mean(splits, options, features.rows, notify);
  return {std::move(splits), std::move(test), std::move(calibration), std::move(refit)};
}

}  // namespace manyfit
