#pragma once

#include <span>
#include <vector>

#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

/// How members did by themselves, and in small ensembles.
struct MemberScores {
  std::vector<std::pair<size_t, Metrics>> members{};  ///< with each one's position in the model
  std::map<int, std::vector<Metrics>> by_size{};      ///< of separate ensembles of 2, 4, 8, ... members
};

/// What the members said of rows whose targets are known.
struct ScoredRows {
  Truth truth;
  Mixture mixture;
  MemberScores scores{};
  std::vector<double> thresholds{};  ///< as in Head, if the rows are not labelled by the model's
};

/// Scores `members` on the rows of `truth`, as `run` brings their pieces in a Predictor's order, and adds them to
/// `scores`. Each block of rows goes to `mixed(first_row, rows, block)`, mixed in proportion to the members' shares.
void score_pieces(const Model& model, std::span<const size_t> members, const Truth& truth,
                  const std::function<void(const Predictor::Take&)>& run,
                  const std::function<void(size_t, size_t, const Mixture&)>& mixed, MemberScores& scores,
                  std::span<const double> thresholds = {});

/// The predictor's members judge all rows. Here and around, any `thresholds` take the place of the model's.
ScoredRows score_rows(Predictor& predictor, const Dataset& data, Rows rows, const CancelCheck& check_cancel = {},
                      std::span<const double> thresholds = {});

Forecasts forecasts_of(const Model& model, const Mixture& mixture, std::span<const double> thresholds = {});

/// All but each member's own scores. With a level, also those of its intervals.
Evaluation summarize(const Model& model, const ScoredRows& scored, std::optional<double> interval = {});

/// Fills in `over_members`, `mean_member` and the size 1.
void spread_over_members(std::span<const Metrics> members, Evaluation& evaluation);

/// The usual level, if the model can give its intervals.
std::optional<double> usual_interval(const Model& model);

}  // namespace manyfit
