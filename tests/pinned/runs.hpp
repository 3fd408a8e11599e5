// The runs whose results are pinned. Together they have every loss, layer, activation, optimizer, schedule, kind of
// split and search. A run that is changed needs new hashes, so add another instead.
#pragma once

#include <algorithm>
#include <sstream>
#include <string>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

struct PinnedRun {
  const char* name;
  const char* target;
  const char* options;  ///< NAME=VALUE, with spaces between
};

inline constexpr PinnedRun kPinnedRuns[]{
    {"tuned", "y", "recipe=tuned hidden=24,24"},
    {"tuned-classes", "side", "recipe=tuned hidden=24 members=4 folds=4 test=0.1 calibration=0.1"},
    {"tuned-rare", "rare", "recipe=tuned hidden=16 members=3 folds=3 class_weight=balanced"},
    {"shallow", "y", "hidden=50 batch_size=32"},
    {"linear", "y", "hidden=none optimizer=sgd scale=robust no_shuffle=true"},
    {"long-batches", "y", "hidden=40,33 batch_size=300 clip=0.5 dropout=0.2 valid=0.1 patience=2"},
    {"activations", "y",
     "members=11 activation=identity/relu/leaky-relu/tanh/sigmoid/gelu/silu/selu/mish/sine/smooth-clip"},
    {"schedules", "y",
     "members=15 optimizer=sgd/adam/adamw schedule=constant/cosine/one-cycle/step/cyclic warmup=0/0.5 "
     "weight_decay=0.1"},
    {"mae-norm", "y", "loss=mae norm=layer activation=gelu folds=3 repeats=2 members=6 patience=3"},
    {"huber-residual", "y", "loss=huber huber_delta=0.3 block=residual hidden=12,20 bootstrap=true patience=2"},
    {"gaussian", "y,amount", "loss=gaussian block=residual norm=layer folds=3 group=town periodic=3"},
    {"quantile", "y", "quantiles=0.2,0.8 time_order=true folds=3 refit=true patience=2 weight=hours"},
    {"poisson", "count", "loss=poisson exposure=hours fold_column=shade category_embedding=3 recipe=tuned hidden=9"},
    {"gamma", "amount", "loss=gamma time_column=day valid=0.2 learned_scale=5 scale=smooth"},
    {"tweedie", "count", "tweedie_power=1.3 offset=b valid=0.2 bootstrap=true refit=true"},
    {"smoothed", "side", "label_smoothing=0.1 weight=hours valid=0.3 temperature=0 scale=none"},
    {"two-labels", "rare,shade", "task=classification folds=3 dropout=0.1 dropout_fade=0.5"},
    {"row-sets", "y", "refit=true"},
    {"divided-rows", "y", "devices=cpu:0,cpu:1 split=data dropout=0.1 valid=0.2"},
    {"grid", "y", "vary=lr=0.003/0.03 vary=width=5/9 folds=2 members=1 refit=true"},
    {"halving", "side", "vary=lr=log:1e-3:1e-1 search=halving trials=9 epochs=9 keep=best members=1"},
    {"pbt", "y", "vary=lr=log:1e-3:1e-1 vary=batch_size=16/40 search=pbt trials=6 stages=3 keep=all members=1"},
};

constexpr size_t kPinnedRows = 400;

/// Its numbers come from sums and products alone, so that they do not depend on the C library.
inline Table pinned_table(uint64_t seed) {
  Table table = make_table(kPinnedRows, seed, 0.5);
  const std::vector<double> a = table.numbers("a");
  const std::vector<double> chance = random_column(kPinnedRows, seed, 3);
  std::vector<std::string> town;
  std::vector<std::string> rare;
  for (size_t row = 0; row < kPinnedRows; ++row) {
    town.push_back("town" + std::to_string(row * row % 23));
    rare.emplace_back(a[row] + chance[row] > 1.3 ? "yes" : "no");
  }
  const auto of_rows = [](const std::function<double(size_t)>& value) { return column_of(kPinnedRows, value); };
  return table.add_column("town", town)
      .add_column("rare", rare)
      .add_column("gappy", of_rows([&](size_t row) { return row % 9 == 0 ? NAN : 1000 * chance[row] * a[row]; }))
      .add_column("day", of_rows([](size_t row) { return static_cast<double>(row * 7 % 101); }))
      .add_column("hours", of_rows([](size_t row) { return 0.5 + static_cast<double>(row % 5); }))
      .add_column("amount", of_rows([&](size_t row) { return (1.5 + a[row]) * (1.1 + chance[row]); }))
      .add_column("count", of_rows([&](size_t row) { return std::floor((1 + a[row]) * (1 + chance[row])); }));
}

inline Options options_of(const PinnedRun& run) {
  Options options{.members = 3, .seed = 5, .recipe = "plain", .hidden = {13, 7}, .epochs = 6, .devices = "cpu"};
  options.set("target", run.target);
  for (const char* outcome : {"y", "side", "rare", "amount", "count"}) {
    if (std::ranges::count(options.target, outcome) == 0) options.ignore.emplace_back(outcome);
  }
  std::istringstream words(run.options);
  for (std::string word; words >> word;) options.set(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  for (size_t set = 0; run.name == std::string("row-sets") && set < 2; ++set) {
    RowSet& rows = options.row_sets.emplace_back();
    for (size_t row = 0; row < 300; ++row) (row % 4 == set ? rows.valid : rows.train).push_back(row);
  }
  return options;
}

}  // namespace manyfit::test
