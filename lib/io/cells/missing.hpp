// The ways of writing that a value is missing.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

class MissingMarks {
 public:
  MissingMarks() = default;
  /// The usual marks and the user's. One that is a number also matches its other spellings: -200 and -200,0.
  explicit MissingMarks(std::span<const std::string> extra);

  /// An empty cell, or a mark of the user's: missing whatever the column holds.
  bool anywhere(std::string_view text) const;
  /// Those, and what programs write: NA, NaN, null, ?, #N/A.
  bool among_labels(std::string_view text) const;
  /// Those, and what could also be a label: None, -, missing.
  bool among_numbers(std::string_view text) const;

  /// The user's marks.
  std::span<const std::string> own() const { return texts_; }
  bool matches(double value) const { return std::ranges::find(values_, value) != values_.end(); }
  bool has_numbers() const { return !values_.empty(); }

 private:
  std::vector<std::string> texts_;
  std::vector<double> values_;
};

}  // namespace manyfit
