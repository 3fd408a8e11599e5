#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <manyfit/options.hpp>
#include <manyfit/results.hpp>

#include "lib/core/random.hpp"

namespace manyfit {

/// The settings that a sweep may try.
class Space {
 public:
  /// Refuses an unknown name, an empty range, and a value that its option would refuse.
  Space(std::span<const Vary> varied, uint64_t seed);

  bool varies(std::string_view name) const;
  bool has_ranges() const;
  /// The points of the grid, in floating point since there may be more than any integer holds.
  double grid_size() const;
  /// The last setting changes fastest. Refuses a space with ranges.
  Settings grid_point(size_t index) const;
  /// A point of a scrambled Halton sequence: any first few of them cover the space more evenly than chance would.
  Settings sample(size_t index) const;
  /// Whether `mutate` has anything to change.
  bool can_mutate() const;
  /// A point nearby, or now and then far off. What the weights and moments depend on stays as it is.
  Settings mutate(Settings point, uint64_t draw) const;

 private:
  struct Dimension {
    std::string name;
    std::vector<Setting> values{};  ///< empty for a range
    double low = 0;
    double high = 0;
    bool logarithmic = false;
    bool whole = false;

    /// `position` is from 0 to 1.
    Setting at(double position) const;
    Setting rounded(double value) const;
    Setting near(const Setting& value, bool up) const;
  };

  static Dimension parse_dimension(const Vary& vary);

  std::vector<Dimension> dimensions_;
  Random random_;
};

/// With the names' usual spelling, and each value in its option's type: "0.01" becomes a number. Refuses what a space
/// would.
Settings checked_settings(const Settings& settings);

/// `options` with the settings of a trial. Refuses what a space would. `width` and `depth` change `hidden`, or else
/// `usual_hidden`.
Options with_settings(Options options, const Settings& settings, const Widths& usual_hidden);

}  // namespace manyfit
