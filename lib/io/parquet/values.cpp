#include "lib/io/parquet/values.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/numbers.hpp"

namespace manyfit {
namespace {

/// All that a double holds exactly. With one of these and an exact integer, one operation rounds as a parser does.
constexpr auto kExactPowers = [] {
  std::array<double, 23> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

bool has_exact_power(int exponent) { return std::abs(exponent) < std::ssize(kExactPowers); }

double times_power(double number, int exponent) {
  return exponent < 0 ? number / kExactPowers[-exponent] : number * kExactPowers[exponent];
}

/// The quotient is rounded down, so that the remainder is never negative.
std::pair<int64_t, int64_t> divide_down(int64_t count, int64_t unit) {
  const int64_t rest = count % unit;
  return rest < 0 ? std::pair(count / unit - 1, rest + unit) : std::pair(count / unit, rest);
}

/// The value of the fewest digits that give this float back, without the text, which takes ten times as long. It is
/// scaled so that floats lie from 1 to 10 apart: then at most one multiple of ten rounds to it, and failing that the
/// nearest integer does. Nothing if the case is too close to call.
std::optional<double> shortest_decimal(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const int last_bit = static_cast<int>(bits >> 23 & 0xFF) - 150;
  const int digits = -(last_bit * 315'653 >> 20);  // times log10(2)
  if (!has_exact_power(digits)) return std::nullopt;
  const double scaled = times_power(value, digits);
  const double reach = times_power(std::bit_cast<double>(static_cast<uint64_t>(1022 + last_bit) << 52), digits);
  const double tens = 10 * std::rint(0.1 * scaled);
  const double ones = std::rint(scaled);
  const double miss = std::abs(tens - scaled);

  const double error = digits >= 0 && digits <= 12 ? 0 : 1e-6;  // of `scaled`
  const bool is_lopsided = (bits & 0x7F'FFFF) == 0;             // below a power of two, floats lie closer
  if (std::abs(miss - reach) <= error || std::abs(ones - scaled) > 0.5 - error || (is_lopsided && miss > 0))
    return std::nullopt;
  const std::array choices{ones, tens};  // a branch here would be a guess
  return times_power(choices[static_cast<size_t>(miss < reach)], -digits);
}

}  // namespace

double widen_as_printed(float value) {
  if (value == 0 || !std::isfinite(value)) return value;
  const std::optional<double> quickly = shortest_decimal(value);
  return quickly ? *quickly : *parse_plain_number(fmt::format("{}", value), '.');
}

double widen_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : kMissing;
  return bits >> 15 != 0 ? -size : size;
}

std::string spell_decimal(std::string_view bytes, int scale) {
  std::array<uint32_t, 8> words{};
  const bool negative = static_cast<signed char>(bytes.back()) < 0;
  words.fill(negative ? UINT32_MAX : 0);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  bool carry = true;
  for (size_t i = 0; negative && i < words.size(); ++i) {
    words[i] = ~words[i] + static_cast<uint32_t>(carry);
    carry = carry && words[i] == 0;
  }

  std::string text;  // backwards
  while (std::ssize(text) <= std::max(scale, 0) || words != decltype(words){}) {
    uint64_t rest = 0;
    for (auto word = words.rbegin(); word != words.rend(); ++word) {
      rest = rest << 32 | *word;
      *word = static_cast<uint32_t>(rest / 10);
      rest %= 10;
    }
    text += static_cast<char>('0' + rest);
  }
  if (scale > 0) text.insert(scale, ".");
  if (negative) text += '-';
  std::ranges::reverse(text);
  return scale < 0 ? fmt::format("{}e{}", text, -scale) : text;
}

double decimal_value(std::string_view bytes, int scale) {
  constexpr size_t kExactBytes = 6;
  const char sign = static_cast<signed char>(bytes.back()) < 0 ? '\xFF' : '\0';
  if (bytes.find_first_not_of(sign, kExactBytes) != std::string_view::npos || !has_exact_power(scale))
    return *parse_plain_number(spell_decimal(bytes, scale), '.');
  int64_t integer = sign == 0 ? 0 : -1;
  std::memcpy(&integer, bytes.data(), std::min(bytes.size(), kExactBytes));
  return times_power(static_cast<double>(integer), -scale);
}

std::string spell_uuid(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  for (const size_t dash : {8, 13, 18, 23}) text.insert(dash, "-");
  return text;
}

Ticks::Ticks(int64_t count, int digits) : digits_(digits) {
  std::tie(second_, fraction_) = divide_down(count, static_cast<int64_t>(kExactPowers[digits]));
  std::tie(days_, second_) = divide_down(second_, static_cast<int64_t>(kSecondsPerDay));
}

double Ticks::seconds() const {
  // The parts are added in the order of parse_date, which rounds after each.
  const double in_minute = static_cast<double>(second_ % 60) + times_power(static_cast<double>(fraction_), -digits_);
  return static_cast<double>(days_) * kSecondsPerDay + (in_minute + static_cast<double>(second_ - second_ % 60));
}

std::string Ticks::as_time() const {
  std::string text = fmt::format("{:02}:{:02}:{:02}", second_ / 3600, second_ / 60 % 60, second_ % 60);
  if (fraction_ == 0) return text;
  text += fmt::format(".{:0{}}", fraction_, digits_);
  return text.substr(0, text.find_last_not_of('0') + 1);
}

std::string Ticks::as_timestamp(bool has_zone) const {
  const std::string day = format_date(static_cast<double>(days_) * kSecondsPerDay);
  return fmt::format("{} {}{}", day, as_time(), has_zone ? "Z" : "");
}

std::string Ticks::as_duration() const { return fmt::format("{} days {}{}", days_, days_ < 0 ? "+" : "", as_time()); }

}  // namespace manyfit
