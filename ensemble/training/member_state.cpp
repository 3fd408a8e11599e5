#include "ensemble/training/member_state.hpp"

#include <cmath>

#include "lib/core/fail.hpp"

namespace manyfit {

Figures figures_of(Roster& roster, size_t member) {
  const TrainedMember& record = roster.model().members[member];
  const Standing& standing = roster.standing(member);
  Figures figures{};
  figures[Figure::planned_epochs] = roster.options(member).epochs[record.id];
  figures[Figure::status] = static_cast<double>(record.status);
  figures[Figure::ended] = standing.ended ? 1 : 0;
  figures[Figure::epochs] = record.epochs;
  figures[Figure::step] = static_cast<double>(standing.step);
  figures[Figure::epoch_loss_sum] = standing.epoch_loss.sum;
  figures[Figure::epoch_loss_weight] = standing.epoch_loss.weight;
  figures[Figure::best_epoch] = standing.best_epoch;
  figures[Figure::train_loss] = standing.train_loss;
  figures[Figure::valid_loss] = standing.valid_loss;
  figures[Figure::valid_rows] = record.valid_rows;
  figures[Figure::curve_points] = static_cast<double>(record.curve.size());
  figures[Figure::has_weights] = record.weights.empty() ? 0 : 1;
  figures[Figure::parked_vectors] = static_cast<double>(standing.parked.size());
  figures[Figure::has_stand_ins] = record.held_out.empty() ? 0 : 1;
  figures[Figure::first_half_epoch] = standing.choices[0].epoch;
  figures[Figure::first_half_loss] = standing.choices[0].loss;
  figures[Figure::second_half_epoch] = standing.choices[1].epoch;
  figures[Figure::second_half_loss] = standing.choices[1].loss;
  if (const auto original = roster.original_of(member)) figures[Figure::refit_of] = static_cast<double>(*original + 1);
  return figures;
}

void restore(Roster& roster, size_t member, const Figures& figures) {
  const auto count = [&](Figure figure, double most = 2e9) {
    if (!(figures[figure] >= 0 && figures[figure] <= most)) refuse("A member's record is impossible.");
    return static_cast<int64_t>(figures[figure]);
  };
  TrainedMember& record = roster.model().members[member];
  const size_t parameters = roster.model().networks[record.network].parameters();
  Standing& standing = roster.standing(member);
  standing = {.ended = figures[Figure::ended] != 0,
              .train_loss = figures[Figure::train_loss],
              .valid_loss = figures[Figure::valid_loss],
              .best_epoch = static_cast<int>(count(Figure::best_epoch)),
              .choices = {{{static_cast<int>(count(Figure::first_half_epoch)), figures[Figure::first_half_loss]},
                           {static_cast<int>(count(Figure::second_half_epoch)), figures[Figure::second_half_loss]}}},
              .step = count(Figure::step, 1e15),
              .epoch_loss = {figures[Figure::epoch_loss_sum], figures[Figure::epoch_loss_weight]}};
  standing.parked.resize(count(Figure::parked_vectors, Standing::kParked.size()));
  for (std::vector<float>& vector : standing.parked) vector.resize(parameters);
  record.status = static_cast<Status>(count(Figure::status, static_cast<double>(Status::diverged)));
  record.epochs = static_cast<int>(count(Figure::epochs));
  record.valid_rows = count(Figure::valid_rows, UINT32_MAX);
  record.curve = LearningCurve(count(Figure::curve_points, LearningCurve::kMostPoints));
  record.weights.resize(count(Figure::has_weights, 1) * parameters);
  record.held_out.resize(count(Figure::has_stand_ins, 1) * kHalves * parameters);
  standing.write_to(record);
  roster.monitor().note(member, standing.ended ? 1 : record.epochs / std::max(1.0, figures[Figure::planned_epochs]),
                        Standing::kNone, false);
}

void for_each_vector(Roster& roster, size_t member, const std::function<void(std::span<float>)>& use) {
  TrainedMember& record = roster.model().members[member];
  if (record.curve.size() > 0) use(record.curve.values());
  if (!record.weights.empty()) use(record.weights);
  if (!record.held_out.empty()) use(record.held_out);
  for (std::vector<float>& vector : roster.standing(member).parked) use(vector);
}

}  // namespace manyfit
