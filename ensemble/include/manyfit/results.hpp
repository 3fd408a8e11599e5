// What training, prediction and evaluation give back. All of it is plain data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <manyfit/per_member.hpp>
#include <manyfit/table.hpp>

namespace manyfit {

/// A column of the training table, and what became of it.
struct ColumnRecord {
  ColumnSummary summary;
  std::string role;  ///< "feature", "target", "ignored", "id", "weight", "offset", "exposure" or "per"
};

/// A member's settings, by the names of their options.
using Setting = std::variant<int, double, std::string, Widths>;
using Settings = std::map<std::string, Setting, std::less<>>;
/// As the command line spells it.
std::string to_string(const Setting& setting);

/// `stopped` is early: by patience, the time limit or an interruption. Only it and `finished` take part in predictions.
enum class Status { finished, stopped, pruned, diverged };
std::string_view to_string(Status status);

/// A member's losses in one epoch, on scaled targets.
struct CurvePoint {
  int epoch = 0;                       ///< counted from 1
  double train_loss = 0;               ///< the mean over the epoch's batches, with dropout on
  std::optional<double> valid_loss{};  ///< at the end of the epoch, if it was validated then

  bool operator==(const CurvePoint&) const = default;
};

struct MemberRecord {
  int id = 0;
  std::optional<int> trial{};  ///< in a sweep
  std::optional<int> fold{};   ///< counting on through the repeats
  Status status = Status::finished;
  Settings settings{};
  int epochs = 0;                      ///< whole epochs trained
  std::optional<int> best_epoch{};     ///< whose weights were kept, when training could stop early
  std::optional<double> train_loss{};  ///< over the epoch of the kept weights; losses are on scaled targets
  std::optional<double> valid_loss{};  ///< of the weights that were kept
  size_t valid_rows = 0;
  double share = 0;  ///< its part in the prediction
  /// Its learning curve: at most each of the first 32 epochs, then 16 to every doubling, and the last.
  std::vector<CurvePoint> curve{};
  bool refitted = false;               ///< trained again on all rows; the figures above are those of its validation
  std::optional<std::string> group{};  ///< with `per`; every group has the same ids
};

/// In the target's units; weighted by any row weights, and averaged over several targets. A figure that does not apply
/// or cannot be had is empty.
struct Metrics {
  std::optional<double> rmse{}, mae{}, r2{};
  std::optional<double> nll{}, crps{};          ///< of a Gaussian with the predicted `mean` and `std`
  std::optional<double> pinball{}, deviance{};  ///< under the quantile loss, and the losses with a log link
  std::optional<double> accuracy{}, log_loss{}, auc{};
  std::optional<double> average_precision{}, f1{};  ///< of the second of two classes; of more, the mean over them
  std::optional<double> balanced_accuracy{};        ///< the mean over the classes of the fraction that is found
  std::optional<double> ece{};                      ///< the calibration error
  std::optional<double> coverage{}, interval_width{}, set_size{};  ///< of the conformal intervals or sets
  std::optional<double> balance{};  ///< the predicted total over the actual one, of counts and amounts

  /// The figures that it has, by name, in the order above.
  std::vector<std::pair<std::string, double>> named() const;
};

/// How a figure is spread over the members.
struct Distribution {
  double mean = 0;
  double std = 0;  ///< the sample standard deviation; 0 for a single member
  double min = 0, lower_quartile = 0, median = 0, upper_quartile = 0, max = 0;
};

/// The rows that have one value in the column of `per`.
struct GroupRecord {
  std::string name;
  size_t rows = 0;                           ///< of the training table, with their targets
  size_t members = 0;                        ///< that predict; without any, its rows get no prediction
  std::map<std::string, Metrics> metrics{};  ///< by the keys of `Ensemble::evaluations`
};

struct GroupScores {
  std::string name;
  size_t rows = 0;
  Metrics metrics{};
};

struct Evaluation {
  size_t rows = 0;
  /// Whether these rows also chose trials or members, which flatters the scores.
  bool used_for_selection = false;
  std::optional<double> interval{};  ///< the level that `coverage` aims at
  bool exact_coverage = false;       ///< whether that is guaranteed, as it is with calibration rows, or approximate
  Metrics metrics{};                 ///< of the ensemble
  Metrics mean_member{};             ///< the mean of the members' own figures
  std::map<std::string, Distribution> over_members{};  ///< by metric
  /// For 1, 2, 4, ... members of one shape: the mean score of as many separate ensembles as can be formed.
  std::map<int, Metrics> by_size{};
  std::map<int, Metrics> members{};  ///< by id; `Ensemble::evaluate` fills it, and the model file does not keep it

  // With `per`.
  size_t rows_left_out = 0;           ///< of the groups that these scores say nothing of
  std::vector<GroupScores> groups{};  ///< `Ensemble::evaluate` fills it; `Ensemble::groups` has those of training

  /// As `manyfit evaluate --json` prints it.
  std::string to_json() const;
};

/// Simpler models on the rows that the ensemble was scored on in training.
struct Baselines {
  std::string scored_on{};  ///< "test", or else "valid", or else "train"
  std::string metric{};     ///< the error that the verdict goes by
  Metrics constant{};
  std::optional<Metrics> linear{};
  double linear_penalty = 0;  ///< on its coefficients' squares; 0 with `per`, where each group has its own
  std::string linear_note{};  ///< why it is left out, or that it learned from a sample
  bool beaten = false;        ///< whether the ensemble's error is at least 1% below each of theirs
  std::string verdict{};      ///< the same in a sentence
};

/// From `epoch` on, a trial's weights were trained as those of `trial`, with these settings.
struct Ancestor {
  int epoch = 0;
  int trial = 0;
  Settings settings{};
};

/// One choice of settings, tried on every fold and seed.
struct TrialRecord {
  int trial = 0;
  Settings settings{};  ///< those that vary
  int first_id = 0;     ///< its members have the ids from here on
  int members = 0;
  Status status = Status::stopped;  ///< diverged if any member did, and otherwise finished if any did
  int epochs_trained = 0;           ///< the most of any member
  std::optional<double> score{};    ///< the mean over its members; none if one diverged or never began
  std::optional<double> std{};      ///< their sample standard deviation
  double share = 0;                 ///< its part in the prediction
  /// Of population-based training. Each member descends from the one in the same place of each ancestor.
  std::vector<Ancestor> lineage{};
};

/// The record of a sweep. Its scores were used for selecting: only a test set gives an untouched one.
struct Leaderboard {
  std::string search{}, metric{}, keep{};
  std::string scored_on{};            ///< "valid", or "train" if validation was turned off
  std::vector<TrialRecord> trials{};  ///< the best first
  /// The flags with which `train` makes the best trial's members again; after pbt, with its last settings throughout.
  std::vector<std::string> winner_arguments{};

  std::string to_csv() const;
  std::string to_json() const;
};

/// One row for each row of the table. An output is a target, or a class; several targets have two classes each. Under
/// `log_target`, `mean` holds medians.
struct Prediction {
  size_t rows = 0;
  std::vector<std::string> outputs{};  ///< the targets' names, or the classes
  std::vector<double> mean{};          ///< [rows, outputs]: values in the targets' units, or probabilities

  // Regression, [rows, targets].
  std::vector<double> std{};        ///< the predictive standard deviation; its square is the sum of the next two's
  std::vector<double> std_model{};  ///< disagreement between the members
  std::vector<double> std_noise{};
  std::vector<double> quantile_levels{};
  std::vector<double> quantiles{};  ///< [rows, targets, levels], under the quantile loss

  // Classification, [rows, targets].
  std::vector<int> label{};                  ///< the likeliest class or the threshold's, as a position in `outputs`
  std::vector<double> entropy{};             ///< in nats
  std::vector<double> mutual_information{};  ///< the part of it that is disagreement between the members

  // On request.
  std::vector<double> lower{}, upper{};  ///< [rows, targets]
  std::vector<uint8_t> in_set{};         ///< [rows, outputs]: 1 for the classes of the prediction set
  std::vector<int> member_ids{};
  std::vector<double> per_member{};      ///< [members, rows, outputs]
  std::vector<double> per_member_std{};  ///< the same, in a regression: each member's own standard deviation
};

}  // namespace manyfit
