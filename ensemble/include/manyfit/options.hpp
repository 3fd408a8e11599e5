// What to train. Each option has the name of its command-line flag, which `manyfit sweep --help` explains.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <manyfit/per_member.hpp>
#include <manyfit/table.hpp>

namespace manyfit {

namespace detail {

struct OwnCode;

/// What the library and its front ends note beside a user's options.
struct InternalOptions {
  /// The tuned recipe then tries no settings of its own. `set` turns it on with `first_id`, whose 0 would not show.
  bool members_alike = false;
  std::shared_ptr<const OwnCode> own_code{};  ///< what Python has traced for `network` and `loss`
};

}  // namespace detail

/// Rows that training does not see: a fraction of the training table, another table, or a file.
struct HeldOut {
  // NOLINTBEGIN(google-explicit-constructor): options are written as plain values
  HeldOut() = default;
  template <std::convertible_to<double> Fraction>
  HeldOut(Fraction part) : fraction(part) {}
  HeldOut(Table rows) : table(std::move(rows)) {}
  /// The file is read with the training table's column types.
  template <std::convertible_to<std::filesystem::path> Path>
  HeldOut(Path path, ReadOptions options = {}) : file(std::move(path)), read_options(std::move(options)) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return fraction || table || !file.empty(); }

  std::optional<double> fraction{};
  std::optional<Table> table{};
  std::filesystem::path file{};
  ReadOptions read_options{};
};

/// Rows of the training table, counted from 0. They may repeat.
struct RowSet {
  std::vector<size_t> train;
  std::vector<size_t> valid{};
};

/// A setting that differs between the trials of a sweep.
struct Vary {
  std::string name;    ///< any option that is held per member, or "width" or "depth"
  std::string values;  ///< "0.001/0.01", "0:0.3" or "log:1e-4:1e-1"; a range and ":5" is a list of 5 points on it
};

/// Whatever is left out comes from the recipe.
struct Options {
  // Data
  std::vector<std::string> target{};
  std::vector<std::string> ignore{};
  std::vector<std::string> categorical{};
  std::optional<std::string> id{};  ///< read the table with ReadOptions::id too, so that `oof` has it as it is spelled
  std::optional<std::string> weight{};
  std::vector<std::string> class_weight{};  ///< {"balanced"}, or each LABEL=WEIGHT
  std::optional<std::string> offset{};
  std::optional<std::string> exposure{};
  std::optional<std::string> task{};
  std::optional<std::string> scale{};
  bool log_target = false;
  std::vector<int64_t> input_shape{};  ///< of one row, for `network`
  /// The command's words for reading the table, such as {"X.npy", "--labels", "y.npy"}. The model keeps them, for the
  /// command that its report and notebook give.
  std::vector<std::string> source{};

  // Members
  std::optional<int> members{};
  uint64_t seed = 0;
  int first_id = 0;
  bool bootstrap = false;
  std::filesystem::path init{};
  std::optional<std::string> per{};  ///< a column: each of its values gets `members` of its own

  // Network
  std::string recipe = "tuned";
  PerMember<std::string>
      network{};  ///< such as "conv(16,3) relu flatten", or the file of a Stack, in place of the rest
  PerMember<Widths> hidden{};
  PerMember<std::string> activation{};
  PerMember<double> dropout{};
  PerMember<double> dropout_fade{};
  PerMember<std::string> norm{};
  PerMember<std::string> block{};
  PerMember<int> periodic{};
  PerMember<double> frequency{};
  PerMember<double> learned_scale{};
  std::optional<int> category_embedding{};

  // Loss
  std::optional<std::string> loss{};
  std::vector<double> quantiles{};
  std::optional<double> huber_delta{};
  std::optional<double> tweedie_power{};
  std::optional<double> label_smoothing{};

  // Optimizer
  PerMember<std::string> optimizer{};
  PerMember<double> lr{};
  PerMember<double> weight_decay{};
  PerMember<double> momentum{};
  PerMember<double> beta1{};
  PerMember<double> beta2{};
  PerMember<double> epsilon{};
  PerMember<std::string> schedule{};
  PerMember<double> warmup{};
  PerMember<int> decay_every{};
  PerMember<double> decay_factor{};
  PerMember<double> clip{};
  PerMember<int> batch_size{};
  PerMember<int> epochs{};
  bool no_shuffle = false;
  PerMember<double> average{};

  // Validation
  HeldOut valid{};
  std::optional<int> folds{};
  int repeats = 1;
  std::optional<std::string> fold_column{};
  std::optional<std::string> group{};
  bool time_order = false;
  std::optional<std::string> time_column{};
  std::vector<RowSet> row_sets{};  ///< members take them in turn by id; the command has no such flag
  PerMember<int> patience{};
  std::optional<bool> refit{};
  HeldOut test{};
  HeldOut calibration{};
  std::optional<double> temperature{};
  std::optional<std::string> threshold{};  ///< a probability such as "0.2", or "f1" or "balanced_accuracy"
  std::filesystem::path oof{};
  std::optional<double> time_budget{};
  std::optional<double> time_limit{};

  // Sweep: not for `train`. There, `members` is for each trial and fold.
  std::vector<Vary> vary{};
  std::optional<std::string> search{};
  std::optional<int> trials{};
  std::optional<std::string> metric{};
  std::optional<std::string> keep{};
  std::optional<int> halving_factor{};
  std::optional<int> stages{};

  // Where
  std::string devices = "auto";
  std::string split = "members";
  std::optional<int> per_device_batch{};
  std::optional<std::string> lr_scaling{};
  int accumulate = 1;
  std::string engine = "auto";
  std::string precision = "fp32";
  int threads = 0;
  std::optional<double> memory_limit{};

  // Long runs
  std::filesystem::path checkpoint{};
  std::optional<double> checkpoint_every{};
  bool resume = false;

  detail::InternalOptions internal{};  ///< not for users, and not stable

  /// Sets an option from text, as the command line spells it: `set("hidden", "64,64")`, `set("lr", "0.001/0.01")`.
  /// A flag takes "true" or "false", and "vary" adds one NAME=VALUES. Refuses an unknown name and a value that makes no
  /// sense.
  void set(std::string_view name, std::string_view value);
  /// An option as `set` takes it; empty if it has not been given, or is a flag that is off.
  std::string get(std::string_view name) const;
};

}  // namespace manyfit
