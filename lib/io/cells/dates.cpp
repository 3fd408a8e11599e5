#include "lib/io/cells/dates.hpp"

#include <array>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

struct Field {
  int value = 0;
  size_t digits = 0;

  bool is_short() const { return digits == 1 || digits == 2; }
};

/// Each method takes something from the front of the text, or leaves the text as it was.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool done() const { return text_.empty(); }

  Field field() {
    constexpr size_t kMostDigits = 9;
    Field field;
    for (; !done() && is_digit(text_[0]) && field.digits < kMostDigits; ++field.digits, text_.remove_prefix(1)) {
      field.value = field.value * 10 + (text_[0] - '0');
    }
    return field;
  }

  /// One of `marks`, or 0.
  char mark(std::string_view marks) {
    if (done() || marks.find(text_[0]) == std::string_view::npos) return 0;
    const char found = text_[0];
    text_.remove_prefix(1);
    return found;
  }

  bool prefix(std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view start) { return take_prefix(text_, start); });
  }

  void skip(std::string_view marks) {
    while (mark(marks) != 0) {
    }
  }

  bool word(std::initializer_list<std::string_view> words) {
    const std::string_view next = letters();
    return is_one_of(next, words) && take_prefix(text_, next);
  }

  /// The position, from 1, of the name that the next word spells or shortens; or 0.
  int name(std::span<const std::string_view> names) {
    const std::string_view next = letters();
    for (size_t i = 0; i < names.size() && next.size() >= 3; ++i) {
      if (equal_ignoring_case(next, names[i].substr(0, next.size()))) {
        text_.remove_prefix(next.size());
        return static_cast<int>(i) + 1;
      }
    }
    return 0;
  }

 private:
  std::string_view letters() const {
    return text_.substr(0, std::ranges::find_if_not(text_, is_letter) - text_.begin());
  }

  std::string_view text_;
};

/// Two-digit years run from 1969 to 2068, as in POSIX.
std::optional<double> midnight_of(Field year, int month, Field day) {
  if ((year.digits != 2 && year.digits != 4) || !day.is_short() || month > 12) return std::nullopt;
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;
  const std::chrono::year_month_day date = std::chrono::year(year.value) / month / day.value;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * kSecondsPerDay;
}

constexpr Field kFirstDay{1, 1};
constexpr std::string_view kBetweenWords = " ,.-/";

/// Where a date is short of a part or of its marks, only a likely year tells it from a fraction or a code.
bool is_likely_year(Field year) { return year.digits == 4 && year.value >= 1900 && year.value <= 2100; }

std::optional<double> start_of_quarter(Field year, Field quarter) {
  if (!is_likely_year(year) || quarter.digits != 1 || quarter.value < 1 || quarter.value > 4) return std::nullopt;
  return midnight_of(year, 3 * quarter.value - 2, kFirstDay);
}

/// "2024年1月31日", or without the day, after the year and its sign.
std::optional<double> take_east_asian_date(Scanner& text, Field year) {
  text.skip(" ");
  const Field month = text.field();
  if (!month.is_short() || !text.prefix({"月", "월"})) return std::nullopt;
  if (text.done()) return midnight_of(year, month.value, kFirstDay);
  text.skip(" ");
  const Field day = text.field();
  return text.prefix({"日", "일"}) ? midnight_of(year, month.value, day) : std::nullopt;
}

/// "Jan 31, 2024", "Jan 2024" or "Jan-24", after the month.
std::optional<double> take_after_month(Scanner& text, int month) {
  const bool joined = text.prefix({"-", "'", " '"});
  text.skip(kBetweenWords);
  const Field day = text.field();
  if (day.digits == 4 || (joined && day.digits == 2 && text.done())) return midnight_of(day, month, kFirstDay);
  text.word({"st", "nd", "rd", "th"});
  text.skip(kBetweenWords);
  return midnight_of(text.field(), month, day);
}

/// "2024-01-31", "2024-01" or "31/01/2024", after the first field.
std::optional<double> take_numeric_date(Scanner& text, Field first, DateOrder order) {
  const char separator = text.mark("-/.");
  const bool spaced = separator == '.' && text.prefix({" "});  // "2024. 01. 31." in Hungary and Korea
  const Field second = text.field();
  if (separator != 0 && separator != '.' && text.done() && first.is_short() && is_likely_year(second))
    return midnight_of(second, first.value, kFirstDay);
  if (separator == 0 || !second.is_short()) return std::nullopt;
  if (text.done() && first.digits == 4 && separator == '-' && second.digits == 2) {
    return midnight_of(first, second.value, kFirstDay);
  }
  if (text.mark({&separator, 1}) == 0) return std::nullopt;
  if (spaced) text.skip(" ");
  const Field third = text.field();
  if (separator == '.' && (first.digits == 4 || third.digits == 4)) text.mark(".");
  if (first.digits == 4) return midnight_of(first, second.value, third);

  const bool version_number = separator == '.' && third.digits == 2 && first.digits + second.digits < 4;
  if (version_number || !first.is_short() || order == DateOrder::clock) return std::nullopt;
  if (order == DateOrder::ymd) return midnight_of(first, second.value, third);
  return order == DateOrder::dmy ? midnight_of(third, second.value, first) : midnight_of(third, first.value, second);
}

std::optional<double> take_date(Scanner& text, DateOrder order) {
  if (text.name(kWeekdays) != 0) text.skip(kBetweenWords);
  if (const int month = text.name(kMonths)) return take_after_month(text, month);

  if (text.word({"q"})) {
    const Field quarter = text.field();
    text.skip(kBetweenWords);
    return start_of_quarter(text.field(), quarter);
  }

  const Field first = text.field();
  if (first.digits == 8) return date_in_digits(first.value);
  if (text.prefix({"年", "년"})) return take_east_asian_date(text, first);
  const Scanner after_first = text;
  text.word({"st", "nd", "rd", "th"});
  text.skip(kBetweenWords);
  if (const int month = text.name(kMonths)) {
    text.skip(kBetweenWords);
    const Field last = text.field();
    return first.digits == 4 ? midnight_of(first, month, last) : midnight_of(last, month, first);
  }
  if (text.word({"q"})) return start_of_quarter(first, text.field());
  text = after_first;
  return take_numeric_date(text, first, order);
}

/// Seconds east of UTC.
std::optional<double> take_zone(Scanner& text) {
  text.skip(" ");
  text.word({"z", "utc", "gmt"});
  const char sign = text.mark("+-");
  if (sign == 0) return 0;
  const Field hours = text.field();
  if (!hours.is_short() && hours.digits != 4) return std::nullopt;
  int minutes = hours.digits == 4 ? hours.value / 100 * 60 + hours.value % 100 : hours.value * 60;
  if (text.mark(":") != 0) minutes += text.field().value % 100;
  return (sign == '-' ? -60.0 : 60.0) * minutes;
}

/// The rest of the text as a time of day. With points, "18.30.00", it needs its seconds.
std::optional<double> take_time(Scanner& text, std::string_view separators) {
  Field hour = text.field();
  const char separator = text.mark(separators);
  const Field minute = text.field();
  if (!hour.is_short() || minute.digits != 2 || minute.value > 59) return std::nullopt;

  double seconds = 0;
  if (text.mark({&separator, 1}) != 0) {
    const Field whole = text.field();
    if (whole.digits != 2 || whole.value > 60) return std::nullopt;
    const Field fraction = text.mark(".,") != 0 ? text.field() : Field{};
    seconds = whole.value + fraction.value / std::pow(10.0, static_cast<double>(fraction.digits));
  } else if (separator == '.') {
    return std::nullopt;
  }

  text.skip(" ");
  if (const bool afternoon = text.word({"pm"}); afternoon || text.word({"am"})) {
    if (hour.value > 12) return std::nullopt;
    hour.value = hour.value % 12 + (afternoon ? 12 : 0);
  }
  seconds += hour.value * 3600.0 + minute.value * 60.0;
  const std::optional<double> zone = take_zone(text);
  if (!zone || !text.done() || seconds > kSecondsPerDay) return std::nullopt;
  return seconds - *zone;
}

std::optional<double> parse_date_and_time(std::string_view text, DateOrder order) {
  Scanner scanner(text);
  const std::optional<double> midnight = take_date(scanner, order);
  if (!midnight) {
    scanner = Scanner(text);
    return take_time(scanner, order == DateOrder::clock ? ":." : ":");
  }
  if (scanner.done()) return midnight;
  scanner.skip("T ,_");
  const std::optional<double> time = take_time(scanner, ":.");
  return time ? std::optional(*midnight + *time) : std::nullopt;
}

}  // namespace

std::optional<double> parse_date(std::string_view text, DateOrder order) {
  if (const std::optional<double> seconds = parse_date_and_time(text, order)) return seconds;
  // C's ctime puts the year last: "Thu Jan 05 13:05:00 2023".
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || !is_letter(text[0])) return std::nullopt;
  const size_t time = text.rfind(' ', colon);
  const size_t year = text.rfind(' ');
  if (time >= year || text.size() - year != 5) return std::nullopt;
  return parse_date_and_time(
      fmt::format("{}{}{}", text.substr(0, time), text.substr(year), text.substr(time, year - time)), order);
}

std::optional<double> date_in_digits(double number) {
  if (!(number >= 1e7 && number < 1e8) || number != std::floor(number)) return std::nullopt;
  const auto digits = static_cast<int>(number);
  const Field year{digits / 10'000, 4};
  return is_likely_year(year) ? midnight_of(year, digits / 100 % 100, {digits % 100, 2}) : std::nullopt;
}

bool looks_like_date(std::string_view text) {
  return parse_date(text, DateOrder::dmy) || parse_date(text, DateOrder::mdy) || parse_date(text, DateOrder::clock) ||
         may_start_with_short_year(text);
}

bool may_start_with_short_year(std::string_view text) {
  Scanner scanner(text);
  return scanner.field().digits == 2 && scanner.mark("-/.") != 0 && scanner.field().is_short() &&
         scanner.mark("-/.") != 0 && parse_date(text, DateOrder::ymd);
}

bool is_month_and_short_year(std::string_view text) {
  Scanner scanner(text);
  return scanner.name(kMonths) != 0 && scanner.prefix({"-"}) && scanner.field().digits == 2 && scanner.done();
}

std::string format_date(double seconds) {
  constexpr double kBeyondCalendar = 9e11;
  if (!(std::abs(seconds) < kBeyondCalendar)) return fmt::format("{}", seconds);
  const double days = std::floor(seconds / kSecondsPerDay);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(static_cast<int>(days)))};
  const std::string day = fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                                      static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  const auto time = static_cast<int>(seconds - days * kSecondsPerDay);
  return time == 0 ? day : fmt::format("{} {:02}:{:02}:{:02}", day, time / 3600, time / 60 % 60, time % 60);
}

}  // namespace manyfit
