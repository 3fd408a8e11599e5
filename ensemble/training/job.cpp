#include "ensemble/training/job.hpp"

#include <algorithm>
#include <cmath>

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
    : options_(with_recipe(checked(options), table.rows())) {
  features_ = Features::choose(table,
                               {.target = rejoined(options_.target, table),
                                .ignore = rejoined(options_.ignore, table),
                                .categorical = rejoined(options_.categorical, table),
                                .task = requested_task(options_),
                                .scale = parse_choice<Scale>("--scale", options_.scale.value_or(""))},
                               notify);
  loss_ = features_.task == Task::classification ? Loss::cross_entropy : Loss::mse;
  if (features_.rows > Permutation::kMaxSize) {
    refuse("The table has {} rows, and at most {} can be trained on.", features_.rows, Permutation::kMaxSize);
  }

  split_.train = row_range(0, features_.rows);
  test_rows_ = hold_out(split_.train, options_.test.fraction.value_or(0), options_.seed, 1, "--test");
  split_.valid = hold_out(split_.train, options_.valid.fraction.value_or(0), options_.seed, 0, "--valid");
  features_.fit_scaling(table, split_.train.size() == features_.rows ? RowList() : split_.train);
  data_ = features_.encode(std::move(table), Encode::inputs_and_targets);
  if (!options_.valid.fraction) split_.valid = append(options_.valid, "--valid", notify);
  if (!options_.test.fraction) test_rows_ = append(options_.test, "--test", notify);

  if (split_.valid.empty() && std::ranges::max(options_.patience.values()) > 0) {
    refuse("--patience needs validation rows to watch. Add --valid 0.2, for example.");
  }
  if (loss_ == Loss::cross_entropy) {
    trivial_loss_ = std::log(static_cast<double>(features_.outputs()));
  } else {
    const std::span y(data_.y.data(), features_.rows * features_.targets.size());
    for (const double value : y) trivial_loss_ += value * value / static_cast<double>(y.size());
  }
}

RowList Job::append(const HeldOut& held_out, std::string_view flag, const Notify& notify) {
  if (!held_out) return {};
  const Schema schema = features_.schema(Encode::inputs_and_targets);
  const Encoded rows = features_.encode(
      held_out.table ? *held_out.table : TableReader({held_out.file}, schema, held_out.read_options).read_all(),
      Encode::inputs_and_targets);
  if (rows.rows == 0) refuse("The table given to {} has no row with a target.", flag);
  if (const std::string message = rows.surprises.message(); notify && !message.empty()) {
    notify(fmt::format("In the table given to {}: {}", flag, message));
  }
  data_.x.append(data_.rows * features_.inputs(), {rows.x.data(), rows.rows * features_.inputs()});
  data_.y.append(data_.rows * features_.targets.size(), {rows.y.data(), rows.rows * features_.targets.size()});
  return row_range(std::exchange(data_.rows, data_.rows + rows.rows), rows.rows);
}

Dataset Job::dataset() const {
  return {data_.rows, data_.x.data(), data_.y.data(), static_cast<int>(features_.targets.size())};
}

size_t Job::dataset_bytes() const { return (data_.x.size() + data_.y.size()) * sizeof(float); }

Sample Job::sample(std::span<const uint32_t> rows) const {
  const size_t inputs = features_.inputs();
  const size_t targets = features_.targets.size();
  Sample sample{std::vector<float>(rows.size() * inputs), std::vector<float>(rows.size() * targets)};
  for (size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(data_.x.data() + rows[i] * inputs, inputs, &sample.x[i * inputs]);
    std::copy_n(data_.y.data() + rows[i] * targets, targets, &sample.y[i * targets]);
  }
  return sample;
}

}  // namespace manyfit
