#include "ensemble/training/loop/curve_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace manyfit {
namespace {

constexpr size_t kPointsPerDoubling = 16;
/// Bringing a member back into the cache costs about as much as a few rows.
constexpr size_t kRowsBetweenStops = 512;
/// Training on a row costs three times as much as validating on it.
constexpr size_t kTrainingRowsPerValidRow = 24;

size_t epochs_for(size_t rows, size_t train_rows) { return std::bit_floor(std::max<size_t>(1, rows / train_rows)); }

/// Between the points of the doubling that `epoch` is in. The first doublings have a point whatever the stride.
size_t spacing(size_t epoch, size_t stride) {
  const size_t doubling = std::bit_floor(std::max<size_t>(1, epoch));
  return std::max(doubling / kPointsPerDoubling, std::min(stride, doubling));
}

}  // namespace

CurvePlan::CurvePlan(size_t train_rows, size_t valid_rows, bool watched) {
  if (watched) return;
  stride_ = epochs_for(kRowsBetweenStops, train_rows);
  valid_stride_ = valid_rows > 0 ? epochs_for(kTrainingRowsPerValidRow * valid_rows, train_rows) : 0;
}

bool CurvePlan::keeps(int epoch) const { return epoch % spacing(epoch, stride_) == 0; }

bool CurvePlan::validates(int epoch) const { return valid_stride_ > 0 && epoch % valid_stride_ == 0 && keeps(epoch); }

int64_t CurvePlan::next_after(int epoch) const {
  const auto step = static_cast<int64_t>(spacing(epoch, stride_));
  return (epoch / step + 1) * step;
}

void CurvePlan::settle(LearningCurve& curve) const {
  if (curve.size() == 0) return;
  if (!keeps(curve.last_epoch())) {
    curve.drop_last();
  } else if (!validates(curve.last_epoch())) {
    curve.set_last_valid_loss(NAN);
  }
}

}  // namespace manyfit
