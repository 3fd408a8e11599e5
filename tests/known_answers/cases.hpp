// Every loss and every kind of validation, and seeded draws to make their tables from.
#pragma once

#include <numbers>
#include <numeric>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

using Numbers = std::vector<double>;

inline const std::vector<std::string> kLosses{"mse",     "mae",   "huber",   "gaussian",      "quantile",
                                              "poisson", "gamma", "tweedie", "cross-entropy", "binary-cross-entropy"};
inline const std::vector<std::string> kValidations{"fraction", "table", "folds",     "repeats",  "fold column",
                                                   "groups",   "time",  "bootstrap", "row sets", "refit"};

inline bool has_classes(const std::string& loss) { return loss.ends_with("entropy"); }

class Draws {
 public:
  explicit Draws(uint64_t seed) : random_{seed} {}

  /// Above 0 and below 1.
  double uniform() { return (random_.draw(Purpose::self_check, next_++).word[0] + 0.5) / 0x1p32; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  double exponential() { return -std::log(uniform()); }
  double flip(double chance) { return uniform() < chance ? 1 : 0; }
  double poisson(double mean) {
    int count = 0;
    for (double time = exponential(); time < mean; time += exponential()) ++count;
    return count;
  }

 private:
  Random random_;
  uint64_t next_ = 0;
};

inline double average(const Numbers& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// Sets up a kind of validation with four members. `other` makes a second table like the first.
inline void validate_by(const std::string& kind, Table& table, Options& options, const std::function<Table()>& other) {
  const auto add_key = [&](size_t period) {
    table.add_column("key", column_of(table.rows(), [&](size_t row) { return row % period; }));
    return "key";
  };
  options.members = 4;
  options.devices = "cpu";
  if (kind == "none") options.valid = 0;
  if (kind == "fraction") options.valid = 0.3;
  if (kind == "table") options.valid = other();
  if (kind == "folds" || kind == "groups" || kind == "time" || kind == "refit") options.folds = 4;
  if (kind == "repeats") options.folds = options.repeats = 2;
  if (kind == "fold column") options.fold_column = add_key(4);
  if (kind == "groups") options.group = add_key(20);
  if (kind == "refit") options.refit = true;
  options.time_order = kind == "time";
  options.bootstrap = kind == "bootstrap";
  for (size_t set = 0; kind == "row sets" && set < 4; ++set) {
    RowSet& rows = options.row_sets.emplace_back();
    for (size_t row = 0; row < table.rows(); ++row) (row / 3 % 4 == set ? rows.valid : rows.train).push_back(row);
  }
}

/// The tuned recipe, with a network that takes a moment.
inline Options small_tuned(const std::string& loss, int epochs) {
  return {.target = {"y"}, .hidden = {16, 16}, .periodic = 0, .loss = loss, .epochs = epochs, .devices = "cpu"};
}

/// A table with the feature x, and perhaps the target y.
inline Table table_with(const Numbers& x, const Numbers& y = {}) {
  Table table;
  table.add_column("x", x);
  if (!y.empty()) table.add_column("y", y);
  return table;
}

}  // namespace manyfit::test
