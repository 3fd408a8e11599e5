#include "lib/io/cells/durations.hpp"

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

std::optional<double> take_amount(std::string_view& text) {
  constexpr size_t kLongest = 20;
  const std::string_view amount = take_while(text, [](char c) { return is_digit(c) || c == '.'; });
  return amount.size() <= kLongest ? parse_plain_number(amount, '.') : std::nullopt;
}

std::optional<double> seconds_in(std::string_view unit) {
  if (is_one_of(unit, {"d", "day", "days"})) return kSecondsPerDay;
  if (is_one_of(unit, {"h", "hr", "hrs", "hour", "hours"})) return 3600;
  if (is_one_of(unit, {"m", "min", "mins", "minute", "minutes"})) return 60;
  if (is_one_of(unit, {"s", "sec", "secs", "second", "seconds"})) return 1;
  return std::nullopt;
}

std::optional<double> parse_stopwatch(std::string_view text) {
  const auto colons = std::ranges::count(text, ':');
  if (colons < 1 || colons > 2 || text.find('.') < text.rfind(':')) return std::nullopt;
  std::optional<double> seconds = take_amount(text);
  while (seconds && take_prefix(text, ":")) {
    const bool two_digits = text.size() >= 2 && is_digit(text[0]) && is_digit(text[1]);
    const std::optional<double> part = take_amount(text);
    if (!two_digits || !part || *part >= 60) return std::nullopt;
    seconds = *seconds * 60 + *part;
  }
  return text.empty() ? seconds : std::nullopt;
}

/// Amounts in falling units, perhaps ended by a stopwatch's reading. `sign` is that of the amounts alone, because
/// Python writes an hour ago as "-1 days +23:00:00".
std::optional<double> parse_amounts(std::string_view text, double sign) {
  const bool iso = take_prefix(text, "P");
  bool before_time = iso;  // where M is a month
  double seconds = 0;
  double last_unit = 2 * kSecondsPerDay;
  do {
    if (iso && take_prefix(text, "T")) before_time = false;
    if (last_unit == kSecondsPerDay && std::ranges::count(text, ':') == 2) {
      const std::optional<double> rest = parse_stopwatch(text);
      return rest ? std::optional(sign * seconds + *rest) : std::nullopt;
    }
    const std::optional<double> amount = take_amount(text);
    take_prefix(text, " ");
    const std::optional<double> unit = seconds_in(take_while(text, [](char c) { return is_letter(c) && c != 'T'; }));
    if (!amount || !unit || *unit >= last_unit || (before_time && *unit != kSecondsPerDay)) return std::nullopt;
    seconds += *amount * *unit;
    last_unit = *unit;
    take_while(text, [](char c) { return c == ' ' || c == ',' || c == '+'; });
  } while (!text.empty());
  return sign * seconds;
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  const double sign = take_prefix(text, "-") ? -1 : 1;
  if (const std::optional<double> seconds = parse_stopwatch(text)) return sign * *seconds;
  return parse_amounts(text, sign);
}

}  // namespace manyfit
