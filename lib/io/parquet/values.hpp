// Binary values as text, and as the very double that their text is parsed into.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace manyfit {

/// 0.1f is printed as 0.1, and so becomes 0.1, and not 0.10000000149.
double widen_as_printed(float value);
double widen_half(uint16_t bits);

/// `bytes` is a little-endian integer in two's complement, of which `scale` digits are after the point.
std::string spell_decimal(std::string_view bytes, int scale);
double decimal_value(std::string_view bytes, int scale);

std::string spell_uuid(std::string_view bytes);

/// A count of seconds, or of their fractions with so many `digits`, since 1970 or since midnight.
class Ticks {
 public:
  Ticks(int64_t count, int digits);

  double seconds() const;
  /// "18:30:00.25"
  std::string as_time() const;
  /// "2024-01-31 18:30:00", with "Z" if it `has_zone`.
  std::string as_timestamp(bool has_zone) const;
  /// "1 days 02:03:04", as pandas writes it.
  std::string as_duration() const;

 private:
  int64_t days_;
  int64_t second_;  // of the day
  int64_t fraction_;
  int digits_;
};

}  // namespace manyfit
