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

/// "Jan 31, 2024" or "Jan 2024", after the month.
std::optional<double> take_after_month(Scanner& text, int month) {
  text.skip(kBetweenWords);
  const Field day = text.field();
  if (day.digits == 4) return midnight_of(day, month, kFirstDay);
  text.word({"st", "nd", "rd", "th"});
  text.skip(kBetweenWords);
  return midnight_of(text.field(), month, day);
}

/// "2024-01-31", "2024-01" or "31/01/2024", after the first field.
std::optional<double> take_numeric_date(Scanner& text, Field first, DateOrder order) {
  const char separator = text.mark("-/.");
  const Field second = text.field();
  if (separator == 0 || !second.is_short()) return std::nullopt;
  if (text.done() && first.digits == 4 && separator == '-' && second.digits == 2) {
    return midnight_of(first, second.value, kFirstDay);
  }
  if (text.mark({&separator, 1}) == 0) return std::nullopt;
  const Field third = text.field();
  if (first.digits == 4) return midnight_of(first, second.value, third);

  const bool version_number = separator == '.' && third.digits == 2 && first.digits + second.digits < 4;
  if (version_number || !first.is_short() || order == DateOrder::clock) return std::nullopt;
  return order == DateOrder::dmy ? midnight_of(third, second.value, first) : midnight_of(third, first.value, second);
}

std::optional<double> take_date(Scanner& text, DateOrder order) {
  if (text.name(kWeekdays) != 0) text.skip(kBetweenWords);
  if (const int month = text.name(kMonths)) return take_after_month(text, month);

  const Field first = text.field();
  const Scanner after_first = text;
  text.word({"st", "nd", "rd", "th"});
  text.skip(kBetweenWords);
  if (const int month = text.name(kMonths)) {
    text.skip(kBetweenWords);
    const Field last = text.field();
    return first.digits == 4 ? midnight_of(first, month, last) : midnight_of(last, month, first);
  }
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

}  // namespace

std::optional<double> parse_date(std::string_view text, DateOrder order) {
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

bool looks_like_date(std::string_view text) {
  return parse_date(text, DateOrder::dmy) || parse_date(text, DateOrder::mdy) || parse_date(text, DateOrder::clock);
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
