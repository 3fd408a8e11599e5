#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace manyfit {

/// Builds CSV text cell by cell. The caller writes `text()` out and calls `clear()` as often as it likes.
class CsvWriter {
 public:
  /// With `guard_formulas`, text that a spreadsheet would run (=1+2) gets a leading apostrophe.
  explicit CsvWriter(bool guard_formulas = true) : guard_formulas_(guard_formulas) {}

  void add(std::string_view text);
  /// The shortest digits that read back to the same value; NaN is an empty cell.
  void add(float number);
  void add(double number);
  void end_row();

  const std::string& text() const { return text_; }
  void clear() { text_.clear(); }
  /// How many cells have been guarded so far.
  size_t guarded() const { return guarded_; }

 private:
  void begin_cell();
  void add_number(auto number);

  std::string text_;
  size_t cells_in_row_ = 0;
  bool row_is_blank_ = true;
  size_t guarded_ = 0;
  bool guard_formulas_;
};

}  // namespace manyfit
