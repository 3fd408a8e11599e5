#include "ensemble/training/state/learning_curve.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

constexpr float kAbsent = std::numeric_limits<float>::quiet_NaN();

bool fits_float(double loss) { return std::abs(loss) <= std::numeric_limits<float>::max(); }

}  // namespace

int LearningCurve::epoch_at(size_t point) const {
  return static_cast<int>(std::min<double>(values_[point * kColumns], std::numeric_limits<int>::max()));
}

CurvePoint LearningCurve::operator[](size_t point) const {
  const float* own = &values_[point * kColumns];
  return {epoch_at(point), own[1], std::isnan(own[2]) ? std::nullopt : std::optional<double>(own[2])};
}

std::vector<CurvePoint> LearningCurve::points() const {
  return collect<CurvePoint>(indices(size()), [&](size_t point) { return (*this)[point]; });
}

void LearningCurve::add(int epoch, double train_loss) {
  if (!fits_float(train_loss)) return;
  values_.insert(values_.end(), {static_cast<float>(epoch), static_cast<float>(train_loss), kAbsent});
}

void LearningCurve::set_last_valid_loss(double loss) {
  values_.back() = fits_float(loss) ? static_cast<float>(loss) : kAbsent;
}

bool LearningCurve::is_sound() const {
  float previous = 1;
  for (size_t i = 0; i < values_.size(); i += kColumns) {
    const float epoch = values_[i];
    if (!std::isfinite(epoch) || epoch < previous || !std::isfinite(values_[i + 1]) || std::isinf(values_[i + 2]))
      return false;
    previous = epoch;
  }
  return true;
}

}  // namespace manyfit
