#include "ensemble/training/job.hpp"

#include <algorithm>
#include <cmath>

#include <manyfit/atomic_file.hpp>

#include "ensemble/prediction/prediction.hpp"
#include "ensemble/training/option_table.hpp"
#include "ensemble/training/recipe.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

Task task_of(Loss loss) { return loss == Loss::cross_entropy ? Task::classification : Task::regression; }

std::optional<Task> requested_task(const Options& options) {
  const auto task = options.task ? std::optional(parse_choice<Task>("--task", *options.task)) : std::nullopt;
  if (!options.loss) return task;
  const Task implied = task_of(parse_choice<Loss>("--loss", *options.loss));
  if (task && task != implied) {
    refuse("--loss {} is for {}, but --task is {}. Drop one of the two.", *options.loss, name_of(implied),
           *options.task);
  }
  return implied;
}

/// A list of names is cut at commas, but a column's own name may have one.
std::vector<std::string> rejoined(const std::vector<std::string>& pieces, const Table& table) {
  std::vector<std::string> names;
  for (size_t first = 0, next = 1; first < pieces.size(); first = next++) {
    names.push_back(pieces[first]);
    std::string joined = pieces[first];
    for (size_t last = first + 1; last < pieces.size() && !table.find(names.back()); ++last) {
      if (!table.find(joined += "," + pieces[last])) continue;
      names.back() = joined;
      next = last + 1;
    }
  }
  return names;
}

}  // namespace

Job::Job(Table table, const Options& options, const Notify& notify)
    : table_rows_(table.rows()),
      validation_table_rows_(table.rows()),
      options_(with_recipe(checked(options), table_rows_)) {
  std::vector<std::string> ignore = rejoined(options_.ignore, table);
  for (const std::string& name : dividing_columns(options_)) {
    if (!table.find(name)) continue;
    if (std::ranges::any_of(options_.target,
                            [&](const std::string& target) { return table.find(target) == table.find(name); })) {
      refuse("'{}' is a target, so it cannot also divide the rows. Name another column for --group or --fold-column.",
             name);
    }
    ignore.push_back(name);
  }
  features_ = Features::choose(table,
                               {.target = rejoined(options_.target, table),
                                .ignore = ignore,
                                .categorical = rejoined(options_.categorical, table),
                                .task = requested_task(options_),
                                .scale = parse_choice<Scale>("--scale", options_.scale.value_or(""))},
                               notify);
  csv_columns(features_, {});  // a clash of names is better found now than at the first prediction
  loss_ = features_.task == Task::classification ? Loss::cross_entropy : Loss::mse;
  if (features_.rows > Permutation::kMaxSize) {
    refuse("The table has {} rows, and at most {} can be trained on.", features_.rows, Permutation::kMaxSize);
  }

  rows_ = resample(table, options_, features_, notify);
  data_ = features_.encode(std::move(table), Encode::inputs_and_targets);
  if (data_.rows == table_rows_) {
    in_place_ = data_.rows;
    data_.positions = RowList();
  }
  if (options_.valid && !options_.valid.fraction) {
    const Table valid = table_of(options_.valid);
    validation_table_rows_ = valid.rows();
    rows_.splits[0].valid = append(valid, "--valid", notify);
  }
  if (options_.test && !options_.test.fraction) rows_.test = append(table_of(options_.test), "--test", notify);

  options_ = completed(options);
  if (!options_.oof.empty()) {
    if (!validates()) refuse("--oof needs rows that members did not train on. Add --folds 5, for example.");
    check_writable(options_.oof);
  }
  if (loss_ == Loss::cross_entropy) {
    trivial_loss_ = std::log(static_cast<double>(features_.outputs()));
  } else {
    const std::span y(data_.y.data(), features_.rows * features_.targets.size());
    for (const double value : y) trivial_loss_ += value * value / static_cast<double>(y.size());
    if (features_.scale == Scale::standard) trivial_loss_ = 1;  // on any member's own rows, whatever the others hold
  }
}

Options Job::completed(const Options& options) const {
  Options complete = with_recipe(checked(options), table_rows_);
  if (!options.members && has_folds(options)) complete.members = splits().size();
  if (!validates() && std::ranges::max(complete.patience.values()) > 0) {
    if (options.patience) refuse("--patience needs validation rows to watch. Add --valid 0.2, for example.");
    complete.patience = 0;
  }
  return complete;
}

std::shared_ptr<const Split> Job::rows_of(int id) const {
  if (!options_.bootstrap) return {std::shared_ptr<void>(), &split_of(id)};
  return std::make_shared<Split>(bootstrap(split_of(id), {options_.seed, static_cast<uint32_t>(id)}));
}

Table Job::table_of(const HeldOut& held_out) const {
  if (held_out.table) return *held_out.table;
  return TableReader({held_out.file}, features_.schema(Encode::inputs_and_targets), held_out.read_options).read_all();
}

RowList Job::append(const Table& table, std::string_view flag, const Notify& notify) {
  const Encoded rows = features_.encode(table, Encode::inputs_and_targets);
  if (rows.rows == 0) refuse("The table given to {} has no row with a target.", flag);
  if (const std::string message = rows.surprises.message(); notify && !message.empty()) {
    notify(fmt::format("In the table given to {}: {}", flag, message));
  }
  data_.x.append(data_.rows * features_.inputs(), {rows.x.data(), rows.rows * features_.inputs()});
  data_.y.append(data_.rows * features_.targets.size(), {rows.y.data(), rows.rows * features_.targets.size()});
  data_.positions.insert(data_.positions.end(), rows.positions.begin(), rows.positions.end());
  return row_range(std::exchange(data_.rows, data_.rows + rows.rows), rows.rows);
}

Dataset Job::dataset() const {
  return {data_.rows, data_.x.data(), data_.y.data(), static_cast<int>(features_.targets.size())};
}

size_t Job::dataset_bytes() const { return (data_.x.size() + data_.y.size()) * sizeof(float); }

}  // namespace manyfit
