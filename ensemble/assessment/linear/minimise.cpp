#include "ensemble/assessment/linear/minimise.hpp"

#include <cmath>
#include <deque>

namespace manyfit::linear {
namespace {

double inner(const Vector& a, const Vector& b) { return dot(a.data(), b.data(), a.size()); }

Vector moved(Vector from, double length, const Vector& along) {
  add_multiple(from.data(), length, along.data(), from.size());
  return from;
}

/// What the last steps have shown of the Hessian.
class Curvature {
 public:
  explicit Curvature(const Preconditioner& precondition) : precondition_(precondition) {}

  void learn(Vector step, Vector change) {
    const double product = inner(step, change);
    if (!(product > 0)) return;
    Vector guess = change;
    precondition_(guess);
    scale_ = product / inner(change, guess);
    if (steps_.size() == kSteps) steps_.pop_front();
    steps_.push_back({std::move(step), std::move(change), product});
  }

  /// The inverse of the Hessian, times `vector`.
  Vector solve(Vector vector) const {
    Vector parts(steps_.size());
    for (size_t i = steps_.size(); i-- > 0;) {
      parts[i] = inner(steps_[i].step, vector) / steps_[i].product;
      vector = moved(std::move(vector), -parts[i], steps_[i].change);
    }
    precondition_(vector);
    for (double& value : vector) value *= scale_;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const double length = parts[i] - inner(steps_[i].change, vector) / steps_[i].product;
      vector = moved(std::move(vector), length, steps_[i].step);
    }
    return vector;
  }

 private:
  struct Step {
    Vector step;
    Vector change;  ///< of the gradient
    double product;
  };

  const Preconditioner& precondition_;
  std::deque<Step> steps_;
  double scale_ = 1;
};

}  // namespace

bool minimise(const Function& function, const Preconditioner& precondition, double tolerance, Vector& point) {
  constexpr size_t kMostSteps = 1000;
  constexpr double kShortestStep = 1e-12;
  constexpr double kSufficient = 1e-4;  // of the fall that the slope promises (Armijo)
  constexpr size_t kSeveral = 5;
  constexpr double kFarLess = 1e-3;

  Curvature curvature(precondition);
  Vector gradient(point.size());
  Vector values{function(point, gradient)};
  while (values.size() < kMostSteps && std::isfinite(values.back())) {
    const double value = values.back();
    const Vector uphill = curvature.solve(gradient);
    const double promise = inner(gradient, uphill);
    if (promise <= kFarLess * tolerance * (value + tolerance)) return true;
    if (values.size() > kSeveral && values[values.size() - 1 - kSeveral] - value <= tolerance * value) return true;

    Vector next;
    Vector next_gradient(point.size());
    double next_value = INFINITY;
    for (double length = 1;; length /= 4) {
      if (length < kShortestStep) return false;
      next = moved(point, -length, uphill);
      next_value = function(next, next_gradient);
      if (next_value <= value - kSufficient * length * promise) break;
    }
    curvature.learn(moved(next, -1, point), moved(next_gradient, -1, gradient));
    point = std::move(next);
    gradient = std::move(next_gradient);
    values.push_back(next_value);
  }
  return false;
}

}  // namespace manyfit::linear
