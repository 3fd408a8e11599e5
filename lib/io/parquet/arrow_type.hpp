// The cells of Arrow's arrays. Each has the value that the CSV reader would find, had the table been saved as CSV.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lib/io/parquet/arrow_stream.hpp"

namespace manyfit {

/// What a column holds. Text is typed later, from its cells, and includes booleans and durations.
enum class CellKind : char { nothing, numbers, dates, text, unreadable };

class ArrowType {
 public:
  explicit ArrowType(const ArrowSchema& schema);

  CellKind kind() const;
  /// Of a type that is unreadable: "lists", "binary data".
  const std::string& description() const { return description_; }

  /// Of numbers or dates, with NaN for a null.
  void read_numbers(const ArrowArray& array, std::span<double> values) const;
  /// Of any type that is readable, with all its digits; empty for a null. The text may lie in `scratch`.
  std::string_view spell(const ArrowArray& array, size_t row, std::string& scratch) const;

 private:
  enum class Form { null, boolean, integer, real, decimal, date, time, timestamp, duration, string, view, uuid, other };

  void parse_format(std::string_view format);
  void parse_temporal(std::string_view format);
  /// Follows a dictionary to the array that has the value, and returns its place there, or -1 for a null.
  int64_t locate(const ArrowArray*& array, size_t row) const;
  double number_at(const ArrowArray& array, int64_t at) const;
  std::string spell_value(const ArrowArray& array, int64_t at) const;

  Form form_ = Form::other;
  int bytes_ = 0;  // of a value, or of a string's offset
  bool is_signed_ = true;
  int digits_ = 0;  // after the point, of a decimal or a second
  bool has_zone_ = false;
  char index_format_ = 0;  // of a dictionary
  std::string description_;
};

}  // namespace manyfit
