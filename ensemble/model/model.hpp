// A trained ensemble as plain data.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <manyfit/results.hpp>

#include "ensemble/features/features.hpp"
#include "ensemble/model/diagnostics.hpp"
#include "ensemble/model/learning_curve.hpp"
#include "lib/core/names.hpp"
#include "lib/engine/network.hpp"

namespace manyfit {

class Mixture;

Names names_of(Status status);

enum class Search : uint8_t { grid, random, halving, pbt };
Names names_of(Search search);

enum class Keep : uint8_t { best, greedy, all };
Names names_of(Keep keep);

struct TrainedMember {
  int id = 0;
  Status status = Status::finished;
  uint32_t settings = 0;  ///< position in Model::settings
  uint32_t network = 0;   ///< position in Model::networks, if it has weights
  int epochs = 0;
  uint32_t valid_rows = 0;
  std::optional<int> best_epoch{};
  std::optional<double> train_loss{};
  std::optional<double> valid_loss{};
  double share = 0;
  std::vector<float> weights{};  ///< empty unless it has a share
  LearningCurve curve{};
  bool refitted = false;  ///< trained on all rows after its validation
  /// What stands in for the weights on the rows that the member validated on: see training/stand_ins.hpp.
  std::vector<float> held_out{};
};

/// How far off the ensemble was on held-out rows, which is what conformal intervals and sets are made from.
struct Conformal {
  static constexpr size_t kMostScores = 999;

  bool exact = false;  ///< nothing was selected on those rows, and they were drawn as new ones will be
  /// For each target, rising: the scores of all rows, or their 1000-quantiles. None if no rows were held out.
  std::vector<std::vector<double>> scores{};
};

struct Model {
  // Their records are held whole in memory, by every rank and by whoever loads the model.
  static constexpr int kMaxMembers = 500'000;
  static constexpr int kMaxSettings = 60'000;
  static constexpr int kMaxTrials = 20'000;
  static constexpr int kMaxStages = 100'000;  ///< of all lineages together

  static constexpr int kMaxFolds = 10'000;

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
  bool complete = true;  ///< not cut short by a signal or a time limit
  std::string engine;
  std::string engine_reason;
  std::vector<std::string> devices;

  std::vector<Network> networks;       ///< one for each stack
  std::vector<Settings> settings;      ///< the distinct ones
  std::vector<TrainedMember> members;  ///< in id order

  /// For each regression target: the standard deviation of the noise in scaled units or, if the loss gives each row a
  /// scatter, what the root of that is multiplied by.
  std::vector<double> noise;
  double temperature = 1;
  /// Added to the logits after the temperature; empty, or one for each of the network's outputs.
  std::vector<double> logit_shifts;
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
  };
  OutOfFold out_of_fold;
  /// What failed after training, if anything did. It is not saved either.
  std::string failure;

  /// For each network, the positions of the members that have its weights.
  std::vector<std::vector<size_t>> stacks() const;
  /// Frees the weights of members without a share, and forgets the networks and settings that no member has.
  void drop_unused();
  MemberRecord record(size_t index) const;
};

class Ensemble;
Ensemble to_ensemble(Model model);
const Model& model_of(const Ensemble& ensemble);

}  // namespace manyfit
