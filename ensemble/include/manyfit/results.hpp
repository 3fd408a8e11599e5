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
  std::string role;  ///< "feature", "target" or "ignored"
};

/// A member's settings, by the names of their options.
using Setting = std::variant<int, double, std::string, Widths>;
using Settings = std::map<std::string, Setting, std::less<>>;
/// As the command line spells it.
std::string to_string(const Setting& setting);

/// `stopped` is early: by patience, the time limit or an interruption. Only it and `finished` take part in predictions.
enum class Status { finished, stopped, pruned, diverged };
std::string_view to_string(Status status);

struct MemberRecord {
  int id = 0;
  Status status = Status::finished;
  Settings settings{};
  int epochs = 0;                      ///< whole epochs trained
  std::optional<int> best_epoch{};     ///< whose weights were kept, when training could stop early
  std::optional<double> train_loss{};  ///< over the epoch of the kept weights; losses are on scaled targets
  std::optional<double> valid_loss{};  ///< of the weights that were kept
  double share = 0;                    ///< its part in the prediction
};

/// In the target's units; averaged over several targets. A figure that does not apply or cannot be had is empty.
struct Metrics {
  std::optional<double> rmse{}, mae{}, r2{}, nll{};
  std::optional<double> accuracy{}, log_loss{}, auc{}, ece{};

  /// The figures that it has, by name, in the order above.
  std::vector<std::pair<std::string, double>> named() const;
};

struct Evaluation {
  size_t rows = 0;
  Metrics ensemble{};
  Metrics mean_member{};             ///< the mean of the members' own figures
  std::map<int, Metrics> members{};  ///< by id; `Ensemble::evaluate` fills it, and the model file does not keep it

  /// `rows`, `metrics`, `mean_member` and `members`, as `manyfit evaluate --json` prints them.
  std::string to_json() const;
};

/// One row for each row of the table. An output is a target, or a class.
struct Prediction {
  size_t rows = 0;
  std::vector<std::string> outputs{};  ///< the targets' names, or the classes
  std::vector<double> mean{};          ///< [rows, outputs]: values in the targets' units, or probabilities
  std::vector<double> spread{};        ///< regression, [rows, outputs]: the predictive standard deviation
  std::vector<int> label{};            ///< classification, [rows]: the likeliest class, as a position in `outputs`

  // On request.
  std::vector<int> member_ids{};
  std::vector<double> per_member{};  ///< [members, rows, outputs]
};

}  // namespace manyfit
