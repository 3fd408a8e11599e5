// From a table's columns to a network's inputs and targets. Everything here is plain data, so that an export can
// replay it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <manyfit/table.hpp>
#include <manyfit/task.hpp>

#include "ensemble/options/choices.hpp"
#include "ensemble/options/threshold_rule.hpp"
#include "ensemble/tabular/features/encoding/byte_inputs.hpp"
#include "ensemble/tabular/features/encoding/warp.hpp"
#include "lib/core/memory.hpp"
#include "lib/engine/member.hpp"
#include "lib/io/table/schema.hpp"
#include "lib/math/loss.hpp"
#include "lib/nn/blueprint.hpp"

namespace manyfit {

/// An `offset` is added to the logarithm of the prediction, and an `exposure` multiplies the prediction. The categories
/// of `per` are the groups.
enum class Role { feature, target, ignored, weight, offset, exposure, per };
inline Names names_of(Role /*tag*/) {
  return kNames<"feature", "target", "ignored", "weight", "offset", "exposure", "per">;
}

/// All features as one array for each row, as images and sequences are. They are numbers, in the table's order, and get
/// no indicators. Each member scales them by channel, inside its network.
struct Arrangement {
  graph::Shape shape{};
  Channels channels = Channels::last;  ///< along which the values are alike
  int64_t tokens = 0;                  ///< they are ids below this count; 0 if they are any numbers

  bool operator==(const Arrangement&) const = default;
};

/// A loss of the user's own turns targets back into their units, and that must be `exact`. A network whose outputs are
/// bounded may be able to reach them only as they are.
enum class TargetScaling : uint8_t { usual, exact, none };
inline Names names_of(TargetScaling /*tag*/) { return kNames<"usual", "exact", "none">; }

class OwnLoss;

/// A function that trains the members in place of the objective's loss. The objective still says what outputs mean.
struct LossFunction {
  std::string name{};                      ///< empty if there is none
  std::shared_ptr<const OwnLoss> graph{};  ///< only while training

  bool operator==(const LossFunction& other) const { return name == other.name; }
};

struct FeatureOptions {
  std::vector<std::string> target{};  ///< Empty: the table's default targets.
  std::vector<std::string> ignore{};  ///< Also the columns with another job: groups and folds.
  std::vector<std::string> categorical{};
  std::optional<Task> task{};
  Scale scale = Scale::standard;
  std::optional<Loss> loss{};
  std::optional<std::string> weight{}, offset{}, exposure{};
  std::vector<std::string> class_weight{};  ///< "balanced", or each LABEL=WEIGHT.
  int category_embedding = 0;
  bool knows_classes = false;  ///< From an earlier model, so the table need not have two.
  /// For a network that is given. Without a shape, an array keeps its own, and a table stays one if the channels are
  /// last.
  std::optional<Arrangement> arrangement{};
  std::optional<std::string> id{};
  bool log_target = false;
  ThresholdRule threshold{};
};

/// encoded = (value - shift) / scale, in double.
struct Scaling {
  double shift = 0;
  double scale = 1;

  double apply(double value) const { return (value - shift) / scale; }
  double invert(double encoded) const { return encoded * scale + shift; }
  bool operator==(const Scaling&) const = default;
};

struct Range {
  double low;
  double high;

  bool holds(double value) const { return value >= low && value <= high; }
  bool operator==(const Range&) const = default;
};

/// What has changed beside the settings since format version 1, and so must not change for a run that began then: it
/// has no bounds on its columns, and its members are not balanced and have no stand-ins.
enum class Rules : uint8_t { version_1, current };

/// One column of the training table. A row's inputs are all features' numbers, then their flags, then their codes:
///   number    its scaled value as a number
///   date      the scaled seconds since 1970 as a number; as flags, the sine and cosine of its phase in each of
///   `periods` category  a flag for each of `categories`, then one for all others if `has_other`
/// and, if `has_indicator`, a last flag that is 1 where the value is missing. An `embedded` category has an entry in
/// the table of embeddings in place of each flag, and one code that names the entry.
struct FeatureColumn {
  std::string name;
  Role role = Role::ignored;
  ColumnType type = ColumnType::number;

  size_t missing = 0;  ///< Cells without a value, in the whole training table.
  double mean = 0;     ///< Numbers and dates, likewise.
  double min = 0;
  double max = 0;
  size_t distinct = 0;  ///< Categories and text, likewise.

  Warp warp{};  ///< Comes before the scaling.
  Scaling scaling{};
  double fill = 0;  ///< Stands in for a missing number or date.
  bool has_indicator = false;
  std::vector<double> periods{};  ///< In seconds.
  std::string unit{};
  std::string date_order{};
  std::vector<std::string> categories{};  ///< Sorted, as the data spells them. A target's are the classes.
  std::vector<size_t> lacked{};           ///< In a group: the positions of the categories that only others have.
  bool has_other = false;
  bool embedded = false;
  std::vector<double> class_weights{};  ///< Of a target, for each class; or empty.
  /// Of a column with absurd cells, the range of the others. Of a constant one, its value.
  std::optional<Range> ordinary{};
  double channel_span = 0;   ///< Of an arranged column: how far apart the values of its channel lie.
  double spread = 1;         ///< Of a target whose scaling is exact: the standard deviation that is left, from 1 to 2.
  bool logarithmic = false;  ///< Of a target: `scaling` and `fill` are those of its logarithm.

  /// A target's value as it is before scaling.
  double learned(double value) const { return logarithmic ? std::log(value) : value; }
  /// From what a network gives to the target's units.
  double decoded(double encoded) const {
    return logarithmic ? std::exp(scaling.invert(encoded)) : scaling.invert(encoded);
  }
  /// The tangent of `decoded` at 0, which says how large the target's values and their differences are.
  Scaling linear_scaling() const { return logarithmic ? Scaling{decoded(0), decoded(0) * scaling.scale} : scaling; }
  InputCounts inputs() const;
  double class_weight(double label) const {
    return class_weights.empty() ? 1 : class_weights[static_cast<size_t>(label)];
  }
  bool shifts_outputs() const { return role == Role::offset || role == Role::exposure; }
  /// A cell of such a column, as what is added to the outputs.
  double as_offset(double cell) const { return role == Role::exposure ? std::log(cell) : cell; }
  bool operator==(const FeatureColumn&) const = default;
};

/// Values that training did not prepare for, counted by column. Add up those of each piece, and warn once.
struct Surprises {
  struct Counts {
    std::string column;
    size_t unseen = 0;   ///< Categories; they count as none of the known ones.
    size_t missing = 0;  ///< In a column that had none.
    size_t extreme = 0;  ///< Far outside the training range.
  };
  std::vector<Counts> columns;
  /// What a TableReader skipped or had to assume.
  std::vector<std::string> guesses;
  /// The largest input of training, if that had whole numbers and these are fractions, as of pixels divided by 255.
  double undivided = 0;

  void add(const Surprises& other);
  /// One warning with the counts; empty when there is nothing to say.
  std::string message() const;
};

enum class Encode {
  inputs,              ///< Every row; the table need not have the targets.
  inputs_and_targets,  ///< Only the usable rows.
};

struct Encoded {
  size_t rows = 0;
  Buffer<float> x;                  ///< [rows, inputs], row-major.
  std::optional<ByteInputs> bytes;  ///< In place of x.
  /// As the Objective says, with targets as scaled numbers or as the class's index. Without targets, only any offset.
  Buffer<float> y;
  int y_columns = 0;
  /// With targets: each row's position in the table.
  std::vector<uint32_t> positions;
  Surprises surprises;
  RowRange held = Dataset().held;  ///< The rows that x has.

  Dataset dataset() const { return {rows, bytes ? bytes->numbers() : x.data(), y.data(), y_columns, held}; }
  /// Adds the inputs of `more` after those that it holds. `width` is a row's.
  void append_inputs(const Encoded& more, size_t width);
};

/// Where a feature's inputs start in a row, and its entries in the table of embeddings.
struct InputPlace {
  size_t number;
  size_t flag;
  size_t code;
  size_t entry;
};

/// The --encoding of training, if it had one. The same table in another encoding gives the same features.
struct TextEncoding {
  std::string name;

  bool operator==(const TextEncoding& /*unused*/) const { return true; }
};

struct Features {
  Task task = Task::regression;
  Scale scale = Scale::standard;
  Objective objective;
  int category_embedding = 0;          ///< The width of an entry.
  std::vector<FeatureColumn> columns;  ///< All of the training table's, in its order.
  std::vector<size_t> targets;         ///< Positions in `columns`, in the order of the outputs.
  size_t rows = 0;  ///< Usable training rows: those with every target present or, if weighted, with any.
  std::vector<std::string> missing_marks;
  std::string decimal;
  TextEncoding encoding;
  std::optional<Arrangement> arrangement;
  LossFunction own_loss;
  TargetScaling target_scaling = TargetScaling::usual;
  /// Whether inputs of bytes are widened only a batch at a time. The built-in perceptrons would be slower for it.
  bool keeps_bytes = false;
  std::string id;  ///< The name of an ignored column, or empty.
  ThresholdRule threshold;

  bool log_target() const { return target(0).logarithmic; }
  /// The metric that the loss aims at. nll judges the logarithms as their squared error does.
  const char* usual_metric() const {
    return log_target() && objective.loss == Loss::mse ? "nll" : traits_of(objective.loss).metric;
  }
  std::string loss_name() const { return own_loss.name.empty() ? name_of(objective.loss) : own_loss.name; }

  /// Decides the task, each column's role, the classes and the categories. `fit_scaling` completes it.
  static Features choose(const Table& table, const FeatureOptions& options, const Notify& notify = {});
  /// Under `ranked`, fits the warps of features that are numbers. The scaling is fitted after them.
  void fit_warps(const Table& table, std::span<const uint32_t> usable_rows);
  /// Fits scaling and fill values on some of the usable rows, counted from 0 in any order. Empty means all. It
  /// passes over arranged columns.
  void fit_scaling(const Table& table, std::span<const uint32_t> usable_rows = {}, Rules rules = Rules::current);
  /// Chooses the unit in which this table's weights are encoded, so that they fit a float whatever their scale.
  void fit_weight_unit(const Table& table);

  bool has_warps() const;
  InputCounts input_counts() const;
  size_t inputs() const { return input_counts().all(); }
  graph::Shape row_shape() const { return arrangement ? arrangement->shape : graph::Shape{input_counts().all()}; }
  bool is_arranged(const FeatureColumn& column) const { return arrangement && column.role == Role::feature; }
  /// For each of `columns`.
  std::vector<InputPlace> input_places() const;
  /// The network's.
  size_t outputs() const;
  const FeatureColumn& target(size_t index) const { return columns[targets[index]]; }
  std::vector<std::string> target_names() const;
  /// Empty in a regression. Several targets have two each.
  const std::vector<std::string>& classes(size_t index = 0) const { return target(index).categories; }
  /// Positions in `columns`.
  std::optional<size_t> weight_column() const;
  std::optional<size_t> offset_column() const;
  std::optional<size_t> per_column() const;
  /// Their names. There must be a `per_column`.
  const std::vector<std::string>& groups() const { return columns[per_column().value_or(0)].categories; }

  /// Columns are matched by name. Pass the last copy of a table with std::move, and its memory is freed on the way.
  /// With targets, a class that training never saw is refused.
  Encoded encode(Table table, Encode what) const;
  /// What a TableReader needs, to read new files for `encode`.
  Schema schema(Encode what) const;

  bool operator==(const Features&) const = default;
};

void to_json(nlohmann::json& json, const Features& features);
/// Refuses anything that `encode` could not use.
void from_json(const nlohmann::json& json, Features& features);

}  // namespace manyfit
