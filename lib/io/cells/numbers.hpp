// Numbers as people write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace manyfit {

/// A number as programs write it: a sign, digits, `decimal`, an exponent. It may be infinite, and is never NaN.
std::optional<double> parse_plain_number(std::string_view text, char decimal);

struct Quantity {
  double value = 0;
  std::string unit;  ///< What stands beside the digits: "$", "%", "kg", or nothing.
};

/// Also takes thousands separators, a unit, and the signs of accountants: "$1,234.50", "12 %", "(7)", "7-".
/// A percentage keeps its face value: "12%" is 12.
std::optional<Quantity> parse_quantity(std::string_view text, char decimal);

/// Whether a unit leaves no doubt that the cell is a number, as currency and percent signs do and letters do not.
bool is_number_sign(std::string_view unit);

/// Whether `text` is a number with either decimal mark, with no unit but a currency or percent sign.
bool looks_like_number(std::string_view text);

/// The decimal mark that `text` proves: ',' for "2,5" and "1.234,5", but none for "12" or "1,234".
std::optional<char> proven_decimal(std::string_view text);

/// "007" and "02134" are codes, although they parse as numbers.
bool has_leading_zero(std::string_view text);

}  // namespace manyfit
