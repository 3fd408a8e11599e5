#pragma once

#include <span>
#include <string>
#include <vector>

namespace manyfit::pages {

/// One side of a plot: where values lie on it, and the round ones among them. Any finite values make a usable one.
class Axis {
 public:
  enum class Spacing { even, logarithmic };
  struct Tick {
    double value;
    std::string label;
  };

  Axis(double low, double high, Spacing spacing = Spacing::even);
  /// With a margin. It is logarithmic if the largest value is more than `ratio` times the smallest.
  static Axis around(std::span<const double> values, double ratio);
  /// From 0% to a round percentage that holds the `largest`.
  static Axis of_fractions(double largest = 1);
  /// With a line at 0, -1, -2 and so on, and room for a label above each.
  static Axis of_lines(size_t count);

  /// From 0 to 1; what lies beyond an end is at that end.
  double place(double value) const;
  bool is_logarithmic() const { return spacing_ == Spacing::logarithmic; }

  const std::vector<Tick>& ticks() const { return ticks_; }
  void set_ticks(std::vector<Tick> ticks) { ticks_ = std::move(ticks); }
  void keep_whole_ticks();

 private:
  double low_;
  double high_;
  Spacing spacing_;
  std::vector<Tick> ticks_;
};

}  // namespace manyfit::pages
