#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <manyfit/results.hpp>

namespace manyfit {

/// A member's losses at some of its epochs, as the flat numbers that files and other ranks take.
class LearningCurve {
 public:
  static constexpr size_t kColumns = 3;  ///< the epoch, the training loss, and the validation loss or NaN
  static constexpr size_t kMostPoints = 512;

  LearningCurve() = default;
  /// With room for points that will be read into `values`.
  explicit LearningCurve(size_t points) : values_(points * kColumns) {}

  size_t size() const { return values_.size() / kColumns; }
  /// 0 if it has no point.
  int last_epoch() const { return values_.empty() ? 0 : epoch_at(size() - 1); }
  CurvePoint operator[](size_t point) const;
  std::vector<CurvePoint> points() const;

  /// A training loss beyond float32 makes no point.
  void add(int epoch, double train_loss);
  void set_last_valid_loss(double loss);
  void drop_last() { values_.resize(values_.size() - kColumns); }

  std::span<float> values() { return values_; }
  std::span<const float> values() const { return values_; }
  /// Whether numbers that were read make a curve.
  bool is_sound() const;

 private:
  int epoch_at(size_t point) const;

  std::vector<float> values_;
};

}  // namespace manyfit
