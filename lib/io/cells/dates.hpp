// Dates and times in their usual spellings, as seconds since 1970.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace manyfit {

constexpr double kSecondsPerDay = 86'400;

/// How to read what the text leaves open: 01/02/03 or 01.02.03 as day, month or year first, or a time of day.
enum class DateOrder { dmy, mdy, ymd, clock };

/// Takes 2024-01-31, 31/01/2024, 31 Jan 2024, Jan 31, 2024 and 2024-01, each with a time of day and a zone or without.
/// Also months and quarters, as their first day: Jan-24, 01/2024, 2024Q1.
/// A time with a zone becomes UTC. A time alone falls on the first day of 1970.
std::optional<double> parse_date(std::string_view text, DateOrder order);

/// The date that a number such as 20240131 spells.
std::optional<double> date_in_digits(double number);

/// Whether some order reads `text`.
bool looks_like_date(std::string_view text);

/// Whether `text` is a date such as 23-01-05, if its first number is taken for the year.
bool may_start_with_short_year(std::string_view text);

/// Excel's Jan-23, which other programs write for a day.
bool is_month_and_short_year(std::string_view text);

/// ISO 8601, with the time only if it is not midnight.
std::string format_date(double seconds);

}  // namespace manyfit
