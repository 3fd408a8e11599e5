// A trained ensemble as plain data.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <manyfit/detail/layers.hpp>
#include <manyfit/results.hpp>

#include "ensemble/model/diagnostics.hpp"
#include "ensemble/tabular/features/features.hpp"
#include "ensemble/training/state/member_state.hpp"
#include "lib/core/names.hpp"

namespace manyfit {

class Mixture;
struct Ids;

inline Names names_of(Status /*tag*/) { return kNames<"finished", "stopped", "pruned", "diverged">; }

/// A leaderboard's `search`, where `train` has tried the tuned recipe's own settings.
constexpr std::string_view kRecipeSearch = "recipe";

/// How far off the ensemble was on held-out rows, which is what conformal intervals and sets are made from.
struct Conformal {
  static constexpr size_t kMostScores = 999;

  bool exact = false;  ///< nothing was selected on those rows, and they were drawn as new ones will be
  /// For each target, rising: the scores of all rows, or their 1000-quantiles. None if no rows were held out.
  std::vector<std::vector<double>> scores{};
};

/// A sample of the rows that were trained on, as hashes. It is those with the smallest (Broder 1997), so that any other
/// row's hash shows whether it would have been kept.
struct Fingerprint {
  static constexpr size_t kMostKeys = 2048;

  std::vector<int64_t> keys{};  ///< rising; none in earlier files
  double twinned_rows = 0;      ///< the fraction of rows that equal another
  double twinned_inputs = 0;    ///< the same without their targets
};

/// Its members come in the order of their ids, and only those with a share have weights.
struct Model : MemberSet {
  Features features;
  /// For each target, the type that its classes had in Python, by NumPy's name. It is "" where their spelling tells it,
  /// and the list is empty if that is so for all.
  std::vector<std::string> class_types;
  /// What defines its members, as `Options::set` takes it, and with all that the recipe filled in.
  std::map<std::string, std::string> options;
  /// Of a sweep: its options as they were given, since the recipe fills in each trial's by itself.
  std::map<std::string, std::string> sweep_options;
  std::vector<std::string> source;  ///< as in Options
  std::string recipe;
  uint64_t seed = 0;
  uint32_t data_checksum = 0;
  Fingerprint fingerprint;
  bool complete = true;  ///< not cut short by a signal or a time limit

  std::vector<Settings> settings;                      ///< the distinct ones of the members
  std::map<std::string, detail::LayerRecords> layers;  ///< by the setting `network`

  /// For each regression target: the standard deviation of the noise in scaled units or, if the loss gives each row a
  /// scatter, what the root of that is multiplied by.
  std::vector<double> noise;
  double temperature = 1;
  /// Added to the logits after the temperature; empty, or one for each of the network's outputs.
  std::vector<double> logit_shifts;
  /// For each target, the probability from which its second class is predicted. Without them, the likeliest is.
  std::vector<double> thresholds;
  Conformal conformal;
  std::map<std::string, Evaluation> evaluations;
  std::optional<Diagnostics> diagnostics;  ///< whenever there are evaluations
  /// Members take this many splits in turn by id.
  uint32_t folds = 1;
  Leaderboard leaderboard;

  /// What members said of the rows that they validated on. It is not saved.
  struct OutOfFold {
    size_t table_rows = 0;
    std::vector<uint32_t> positions{};  ///< of the predicted rows in the table, rising
    std::shared_ptr<const Mixture> mixture{};
    std::shared_ptr<const Ids> ids{};               ///< of the table's rows, for the file
    std::shared_ptr<const Prediction> of_groups{};  ///< in place of the mixture, with every row of the table
  };
  OutOfFold out_of_fold;
  /// What failed after training, if anything did. It is not saved either.
  std::string failure;

  /// With `per`, each group is an ordinary model. All their members are kept here, group after group, and the shares
  /// of each group add up to 1. So only `of_group` can predict.
  struct Group {
    size_t rows = 0;
    /// All that it has beside its members and networks. Null if no member predicts for it.
    std::shared_ptr<const Model> model{};
  };
  std::vector<Group> groups;  ///< for each of Features::groups

  /// The positions of those that have a model.
  std::vector<size_t> predicting_groups() const;
  std::span<const MemberState> members_of(size_t group) const;
  /// With a copy of its members. It must have a model.
  Model of_group(size_t group) const;
  /// Once it has its groups: it offers intervals at the levels that any of them has, and has no calibration of its own.
  void follow_groups();

  /// The positions of the members that have weights.
  std::vector<size_t> with_weights() const;
  /// For each network, the positions of the members that have its weights.
  std::vector<std::vector<size_t>> stacks() const;
  /// Gives the same share to those of these members that have weights.
  void share_equally(std::vector<size_t> among);
  /// Frees the weights of members without a share, and forgets the networks and settings that no member has.
  void drop_unused();
  MemberRecord record(size_t index) const;
  std::optional<Baselines> baselines() const;
};

class Ensemble;
Ensemble to_ensemble(Model model);
const Model& model_of(const Ensemble& ensemble);

}  // namespace manyfit
