// From a table to predictions.
//
//     auto table = manyfit::read_table("houses.csv");
//     auto model = manyfit::train(table, {.target = {"price"}, .members = 32});
//     auto prices = model.predict(table).mean;
//     model.save("houses.safetensors");
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/callbacks.hpp>
#include <manyfit/options.hpp>
#include <manyfit/results.hpp>
#include <manyfit/table.hpp>
#include <manyfit/task.hpp>

namespace manyfit {

struct PredictOptions {
  std::optional<double>
      interval{};            ///< the fraction of rows that intervals or sets should cover; `evaluate` assumes 0.9
  bool uncertainty = false;  ///< in CSV, add the parts of the spread, or entropy and mutual information
  bool per_member = false;
  bool no_formula_guard = false;  ///< in CSV, put no apostrophe before text that a spreadsheet would run
  std::string devices = "auto";
  std::string engine = "auto";
  int threads = 0;
  Notify notify{};  ///< hears of values that training did not prepare for

  // With `per_member`.
  bool logits = false;       ///< in place of each member's probabilities, which are their softmax
  bool all_members = false;  ///< one that diverged or was not kept has its place too, with NaN

  /// For two classes, in place of the model's: the probability from which the second is predicted.
  std::optional<double> threshold{};
};

struct Model;
class PredictorPool;

/// Trained members, with all that prediction needs. It never changes: copies are cheap, and threads may share one.
/// The first prediction loads the weights into an engine, which is kept for later ones.
class Ensemble {
 public:
  /// Columns are matched by name, and others are passed over.
  Prediction predict(const Table& table, const PredictOptions& options = {}) const;
  /// Predicts in constant memory, and hands the CSV text to `write` piece by piece. Its first column is
  /// ReadOptions::id, or else any id of training.
  void predict_csv(const std::vector<std::filesystem::path>& data, const std::function<void(std::string_view)>& write,
                   const PredictOptions& options = {}, const ReadOptions& read_options = {}) const;
  /// Scores the rows whose targets are present.
  Evaluation evaluate(const Table& table, const PredictOptions& options = {}) const;
  /// Reads files, targets included, with the training table's column types.
  Table read_labelled(const std::vector<std::filesystem::path>& data, const ReadOptions& options = {}) const;
  /// The same for only the columns that `predict` needs.
  Table read_unlabelled(const std::vector<std::filesystem::path>& data, const ReadOptions& options = {}) const;

  /// Writes one safetensors file. If that fails, a file already there stays whole.
  void save(const std::filesystem::path& path) const;

  Task task() const;
  std::vector<std::string> targets() const;
  std::vector<std::string> classes(size_t target = 0) const;
  std::vector<ColumnRecord> columns() const;
  /// Rows of the training table that had their targets, those held out included.
  size_t rows() const;
  /// Those that define its members, with all that the recipe filled in.
  Options options() const;
  std::string recipe() const;
  std::string loss() const;
  /// What the members' logits are divided by.
  double temperature() const;
  /// For each target, the probability from which its second class is predicted. Empty if the likeliest is.
  std::vector<double> thresholds() const;
  /// Where it was trained.
  std::string engine() const;
  /// Why that engine was chosen; empty if it is the usual one.
  std::string engine_reason() const;
  std::vector<std::string> devices() const;

  size_t members() const;
  /// Members come in the order of their ids, failed ones included. With `per` they come group after group.
  MemberRecord member(size_t index) const;
  /// Empty without `per`.
  std::vector<GroupRecord> groups() const;
  /// Scores from training: "valid" and "test" where there were such rows, otherwise "train" on a sample.
  const std::map<std::string, Evaluation>& evaluations() const;
  /// A constant's and a linear model's scores on the same rows. A model without scores has none.
  std::optional<Baselines> baselines() const;
  /// Without trials, unless it came from a sweep, or the tuned recipe chose among settings of its own.
  const Leaderboard& leaderboard() const;
  /// For each row of the training table (or of a validation table), the prediction of the members that validated on it;
  /// NaN and the label -1 where none did. Only the object that training returned has it.
  Prediction out_of_fold() const;
  /// All of the above, as `manyfit inspect --json` prints it.
  std::string to_json() const;

 private:
  friend Ensemble to_ensemble(Model model);
  friend const Model& model_of(const Ensemble& ensemble);

  explicit Ensemble(std::shared_ptr<const Model> model);

  std::shared_ptr<const Model> model_;
  std::shared_ptr<PredictorPool> predictors_;
};

/// Trains `options.members` networks at once. Pass the table with std::move, and it is freed as it is encoded.
Ensemble train(Table table, const Options& options, const Callbacks& callbacks = {});

struct MergeOptions {
  /// The training table. With it, calibration and metrics are those of one run; without, they are dropped.
  std::optional<Table> data{};
  ReadOptions read_options{};  ///< for held-out files that the models name
  Notify notify{};
};

/// Joins runs of `train` that differed in their ids. Refuses repeated ids and differing preprocessing.
Ensemble merge(const std::vector<Ensemble>& models, const MergeOptions& options = {});

Ensemble load(const std::filesystem::path& path);

}  // namespace manyfit
