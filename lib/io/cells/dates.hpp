// Dates and times in their usual spellings, as seconds since 1970.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace manyfit {

constexpr double kSecondsPerDay = 86'400;

/// How to read what the text leaves open: 01/02/03 or 01.02.03 as day first, month first, or a time of day.
enum class DateOrder { dmy, mdy, clock };

/// Takes 2024-01-31, 31/01/2024, 31 Jan 2024, Jan 31, 2024 and 2024-01, each with a time of day and a zone or without.
/// A time with a zone becomes UTC. A time alone falls on the first day of 1970.
std::optional<double> parse_date(std::string_view text, DateOrder order);

/// Whether some order reads `text`.
bool looks_like_date(std::string_view text);

/// ISO 8601, with the time only if it is not midnight.
std::string format_date(double seconds);

}  // namespace manyfit
