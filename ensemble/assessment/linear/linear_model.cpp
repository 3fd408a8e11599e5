#include "ensemble/assessment/linear/linear_model.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/core/parallel.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit::linear {
namespace {

constexpr std::array kPenalties{1e4, 1e3, 1e2, 1e1, 1.0};
constexpr size_t kInnerFolds = 4;

/// The pinball loss summed over its levels, with the corner rounded off so that BFGS can find it.
struct RoundedPinball {
  static constexpr float kWidth = 0.01F;

  const float* levels;
  int count;

  double operator()(Strided<double> output, double y, double scale) const {
    double sum = 0;
    for (int i = 0; i < count; ++i) {
      const double tilt = 0.5 - levels[i];
      sum += tilt * (output[i] - y) + kWidth / 4;
      sum += losses::Huber{kWidth}(Strided<double>{&output[i]}, y, scale / (2 * kWidth)) / (2 * kWidth);
      output[i] += tilt * scale;
    }
    return sum;
  }
};

/// A Gaussian's mean is fitted by least squares, and no temperature would undo smoothed labels.
Objective linear_objective(Objective objective) {
  if (objective.loss == Loss::gaussian) objective.loss = Loss::mse;
  objective.label_smoothing = 0;
  if (objective.loss != Loss::mae) return objective;
  objective.loss = Loss::quantile;
  objective.quantiles = 1;
  objective.levels[0] = 0.5;
  return objective;
}

void with_smooth_loss(const Objective& objective, int outputs, const auto& use) {
  if (objective.loss != Loss::quantile) return with_loss(objective, outputs, use);
  use(losses::MeanOverTargets<RoundedPinball>{
      {objective.levels, objective.quantiles}, objective.targets(outputs), objective.weighted});
}

/// A squared error or a deviance is twice a negative log-likelihood, and the pinball loss bends less than either. A
/// softmax over two classes splits each coefficient in halves, whose squares add up to half of its own.
double unit_of_penalty(const Objective& objective, size_t outputs) {
  if (objective.link() == Link::quantiles) return 0.2;
  if (objective.link() == Link::softmax) return outputs == 2 ? 1 : 0.5;
  return objective.link() == Link::logistic || objective.loss == Loss::huber ? 0.5 : 1;
}

/// Every fourth row, or all the others.
RowSample inner_fold(const RowSample& sample, size_t fold, bool held_out) {
  RowSample part;
  for (size_t i = 0; i < sample.rows.size(); ++i) {
    if ((i % kInnerFolds == fold) != held_out) continue;
    part.rows.push_back(sample.rows[i]);
    part.weights.push_back(sample.weights[i]);
  }
  return part;
}

}  // namespace

LinearModel::LinearModel(const Features& features, const Dataset& data, double budget, CancelCheck check_cancel)
    : features_(features),
      data_(data),
      objective_(linear_objective(features.objective)),
      outputs_(features.objective.link() == Link::variance ? features.targets.size() : features.outputs()),
      counts_(features.input_counts()),
      budget_(budget),
      check_cancel_(std::move(check_cancel)) {}

size_t LinearModel::parameters() const { return outputs_ * (counts_.numbers + counts_.flags + 1 + counts_.entries); }

double LinearModel::cost_of_row() const {
  constexpr double kOfLoss = 60;
  constexpr double kOfEntry = 8;
  const double inputs = counts_.numbers + counts_.flags + kOfEntry * counts_.codes;
  return kOfLoss + 2 * inputs + static_cast<double>(outputs_) * (2 * inputs + kOfLoss);
}

double LinearModel::passes_in_fit() const {
  return objective_.link() == Link::quantiles ? 80 : objective_.link() == Link::softmax && outputs_ > 2 ? 60 : 25;
}

/// As many as it takes to have held out enough rows.
size_t LinearModel::inner_folds_of(size_t rows) const {
  constexpr size_t kEnoughRows = 400;
  return hurries_ ? 1 : std::clamp<size_t>(kInnerFolds * kEnoughRows / rows, 1, kInnerFolds);
}

double LinearModel::fits_to_choose(size_t rows) const {
  constexpr size_t kPlenty = 20;  // rows for each coefficient of an output
  if (rows < 2 * kInnerFolds || rows >= kPlenty * parameters() / outputs_) return 0;
  return static_cast<double>(inner_folds_of(rows) * kPenalties.size()) / 2;
}

double LinearModel::choose_penalty(const RowSample& sample) {
  if (fits_to_choose(sample.rows.size()) == 0) return kPenalties.back();
  prepare(sample);
  std::vector<Vector> fitted(inner_folds_of(sample.rows.size()), coefficients_);
  Vector unused(parameters());
  std::pair<double, double> best{INFINITY, kPenalties.back()};
  for (const double penalty : kPenalties) {
    double held_out = 0;
    for (size_t fold = 0; fold < fitted.size(); ++fold) {
      coefficients_ = fitted[fold];
      descend(inner_fold(sample, fold, false), penalty);
      held_out += loss(inner_fold(sample, fold, true), fitted[fold] = coefficients_, unused);
    }
    // Weaker penalties take longer, and do not mend a clear rise.
    constexpr double kClearRise = 1.02;
    if (held_out > kClearRise * best.first) break;
    best = std::min(best, {held_out, penalty});
  }
  return best.second;
}

void LinearModel::fit(const RowSample& sample, double penalty) {
  prepare(sample);
  descend(sample, penalty);
}

std::vector<float> LinearModel::outputs(std::span<const uint32_t> rows) const {
  const size_t each = features_.outputs();
  Vector values(rows.size() * each);
  Design::Row row;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!design_->read(rows[i], row)) continue;
    for (size_t output = 0; output < outputs_; ++output)
      values[i * each + output] = design_->output(row, &coefficients_[output * design_->width()]);
  }
  design_->sum_over_ranks(values);
  return {values.begin(), values.end()};
}

void LinearModel::prepare(const RowSample& sample) {
  spend(Design::cost_of_correlating(counts_.numbers + counts_.flags + 1, sample.rows.size()));
  design_.emplace(features_, data_, sample);
  Mean weight;
  for (size_t i = 0; i < sample.rows.size(); ++i) {
    const float* y = data_.y + size_t{sample.rows[i]} * data_.y_columns;
    weight.add(objective_.weight_of(y, static_cast<int>(features_.targets.size())), sample.weights[i]);
  }
  row_scale_ = reciprocal_or_zero(weight.value().value_or(0));

  coefficients_.assign(parameters(), 0);
  curvature_.assign(outputs_, 2);
  for (size_t output = 0; const double frequency : class_frequencies(sample)) {
    const double odds = objective_.link() == Link::softmax ? frequency : frequency / (1 - frequency);
    coefficients_[output * design_->width() + design_->intercept()] = std::log(odds);
    curvature_[output++] = frequency * (1 - frequency);
  }
}

/// For each output; none in a regression.
Vector LinearModel::class_frequencies(const RowSample& sample) const {
  if (features_.task == Task::regression) return {};
  Vector counts(outputs_, 0.5);
  const bool is_softmax = objective_.link() == Link::softmax;
  for (size_t i = 0; i < sample.rows.size(); ++i) {
    const float* y = data_.y + size_t{sample.rows[i]} * data_.y_columns;
    if (is_softmax) counts[static_cast<size_t>(*y)] += sample.weights[i];
    for (size_t output = 0; !is_softmax && output < outputs_; ++output) counts[output] += sample.weights[i] * y[output];
  }
  const double all = static_cast<double>(sample.rows.size()) + (is_softmax ? static_cast<double>(outputs_) / 2 : 1);
  for (double& count : counts) count /= all;
  return counts;
}

void LinearModel::descend(const RowSample& sample, double penalty) {
  constexpr double kOfIntercept = 1e-3;  // without any, that of a class that the rows lack would fall for ever
  const double strength = penalty * unit_of_penalty(objective_, outputs_);
  const auto penalised = [&](const Vector& coefficients, Vector& gradient) {
    double value = loss(sample, coefficients, gradient);
    for (size_t first = 0; first < coefficients.size(); first += design_->width()) {
      for (size_t i = 0; i < design_->width(); ++i) {
        const double pull = (i == design_->intercept() ? kOfIntercept : strength) * coefficients[first + i];
        value += pull * coefficients[first + i];
        gradient[first + i] += 2 * pull;
      }
    }
    return value;
  };
  const Preconditioner precondition = design_->preconditioner(curvature_, 2 * strength);
  if (!minimise(penalised, precondition, hurries_ ? 1e-3 : 1e-5, coefficients_)) throw Unconverged();
}

/// Threads take parts of the rows that do not depend on their number, so nor does the sum.
double LinearModel::loss(const RowSample& sample, const Vector& coefficients, Vector& gradient) {
  constexpr double kWorkInPart = 3e5;
  constexpr size_t kMostParts = 16;
  constexpr size_t kMostValues = 1 << 19;
  const size_t rows = sample.rows.size();
  const double work = static_cast<double>(rows) * cost_of_row();
  spend(work + static_cast<double>(8 * kSteps * parameters()));
  const size_t parts =
      1 + std::min({static_cast<size_t>(work / kWorkInPart), kMostValues / parameters(), kMostParts - 1});
  std::vector sums(parts, Vector(parameters() + 1));
  parallel_for(parts, [&](size_t part, int /*worker*/) {
    const size_t first = part * rows / parts;
    add_rows(sample, {first, (part + 1) * rows / parts - first}, coefficients, sums[part]);
  });
  Vector& total = sums.front();
  for (size_t part = 1; part < parts; ++part) add_multiple(total.data(), 1, sums[part].data(), total.size());
  design_->sum_over_ranks(total);
  gradient.assign(total.begin(), total.end() - 1);
  return total.back();
}

/// `sums` has the gradient, and then the loss, summed over rows and targets.
void LinearModel::add_rows(const RowSample& sample, RowRange places, const Vector& coefficients, Vector& sums) const {
  const size_t width = design_->width();
  Design::Row row;
  Vector outputs(outputs_);
  with_smooth_loss(objective_, static_cast<int>(outputs_), [&](auto loss_of) {
    for (size_t i = places.first; i < places.first + places.count; ++i) {
      if (!design_->read(sample.rows[i], row)) continue;
      for (size_t own = 0; own < outputs_; ++own) outputs[own] = design_->output(row, &coefficients[own * width]);
      const double scale = sample.weights[i] * row_scale_ * static_cast<double>(features_.targets.size());
      const float* y = data_.y + size_t{sample.rows[i]} * data_.y_columns;
      sums.back() += scale * loss_of(Strided<double>{outputs.data()}, y, scale);
      for (size_t own = 0; own < outputs_; ++own) design_->add_to(&sums[own * width], outputs[own], row);
    }
  });
}

void LinearModel::spend(double work) {
  if (check_cancel_) check_cancel_();
  budget_ -= work;
  if (budget_ < 0) throw Unconverged();
}

}  // namespace manyfit::linear
