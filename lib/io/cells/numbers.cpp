#include "lib/io/cells/numbers.hpp"

#include <array>
#include <cmath>

#include <fast_float/fast_float.h>

#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// Each comes before any other that it starts with.
constexpr auto kCurrencies =
    std::to_array<std::string_view>({"US$", "R$",  "A$",  "C$",  "$",  "€",   "£",   "¥",   "₹",   "₩",   "₽", "₺",
                                     "₪",   "₫",   "₱",   "₦",   "¢",  "USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD",
                                     "DKK", "NOK", "SEK", "INR", "zł", "Kč",  "kr.", "kr",  "Rs.", "Rs",  "Fr."});

bool take_minus(std::string_view& text) { return take_prefix(text, "-") || take_prefix(text, "−"); }

std::string_view take_currency(std::string_view& text) {
  if (text.empty() || is_digit(text[0]) || text[0] == '-') return {};
  for (const std::string_view currency : kCurrencies) {
    // "EUR 5" is money, and "EUR5" a code.
    const bool needs_space = is_letter(currency.back());
    if (text.starts_with(currency) && (!needs_space || text.substr(currency.size()).starts_with(' '))) {
      text = trim(text.substr(currency.size()));
      return currency;
    }
  }
  return {};
}

/// The separator of thousands at the start of `text`, if digits follow it.
std::string_view group_separator(std::string_view text, char decimal) {
  for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "’", "\u00A0", "\u202F", "\u2009"}) {
    if (text.starts_with(mark) && text.size() > mark.size() && is_digit(text[mark.size()])) return mark;
  }
  return {};
}

/// Moves the whole part to `digits`. Groups have three digits, or in the Indian way two before the last.
bool take_whole_part(std::string_view& text, char decimal, std::string& digits) {
  digits += take_while(text, is_digit);
  const std::string_view separator = group_separator(text, decimal);
  if (separator.empty()) return true;
  if (digits.empty() || digits.size() > 3 || digits[0] == '0') return false;
  size_t last_group = 0;
  while (group_separator(text, decimal) == separator) {
    text.remove_prefix(separator.size());
    const std::string_view group = take_while(text, is_digit);
    last_group = group.size();
    if (last_group != 3 && (last_group != 2 || separator != ",")) return false;
    digits += group;
  }
  return last_group == 3;
}

/// Fortran writes D for E.
void take_exponent(std::string_view& text, std::string& digits) {
  if (text.size() < 2 || (to_lower(text[0]) != 'e' && to_lower(text[0]) != 'd')) return;
  std::string_view rest = text.substr(1);
  const bool negative = take_minus(rest);
  const bool has_sign = negative || take_prefix(rest, "+");
  const std::string_view exponent = take_while(rest, is_digit);
  if (exponent.empty() || (to_lower(text[0]) == 'd' && !has_sign)) return;
  digits.append(negative ? "e-" : "e").append(exponent);
  text = rest;
}

bool is_unit(std::string_view text) {
  constexpr size_t kLongest = 12;
  const auto belongs = [](char c) { return is_letter(c) || c == '/' || c == '%' || c == '$' || (c & 0x80) != 0; };
  if (text.size() > 2) take_suffix(text, ".");  // "Stk."
  return text.size() <= kLongest && std::ranges::all_of(text, belongs);
}

}  // namespace

std::optional<double> parse_plain_number(std::string_view text, char decimal) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      text.data(), end, value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  // Out of range, the value is zero or infinite; newer versions of fast_float report that as an error too.
  if (error == std::errc::invalid_argument || stop != end || std::isnan(value)) return std::nullopt;
  return value;
}

std::optional<Quantity> parse_quantity(std::string_view text, char decimal) {
  if (const std::optional<double> plain = parse_plain_number(text, decimal)) return Quantity{*plain, ""};
  if (text.find('\xEF') != std::string_view::npos) {
    if (const std::string narrow = narrow_forms(text); narrow != text) return parse_quantity(narrow, decimal);
  }

  int minus_signs = 0;
  std::string_view currency = take_currency(text);
  // Excel's Accounting format writes zero as a dash beside the currency.
  if (text == "-" && !currency.empty()) return Quantity{0, std::string(currency)};
  if (currency.empty() && text.starts_with("- ") &&
      std::ranges::find(kCurrencies, trim(text.substr(1))) != kCurrencies.end())
    return Quantity{0, std::string(trim(text.substr(1)))};
  if (text.starts_with('(') && text.ends_with(')')) {
    text = trim(text.substr(1, text.size() - 2));
    ++minus_signs;
  }
  if (take_minus(text)) {
    ++minus_signs;
  } else {
    take_prefix(text, "+");
  }
  if (currency.empty()) currency = take_currency(text);

  std::string digits;
  if (!take_whole_part(text, decimal, digits)) return std::nullopt;
  if (take_prefix(text, {&decimal, 1})) digits.append(".").append(take_while(text, is_digit));
  take_exponent(text, digits);
  if (take_prefix(text, "-")) ++minus_signs;

  const std::string_view unit = trim(text);
  const std::optional<double> value = parse_plain_number(digits, '.');
  if (!value || minus_signs > 1 || !is_unit(unit) || (!unit.empty() && !currency.empty())) return std::nullopt;
  return Quantity{minus_signs == 1 ? -*value : *value, std::string(unit.empty() ? currency : unit)};
}

bool is_number_sign(std::string_view unit) {
  return unit == "%" || std::ranges::find(kCurrencies, unit) != kCurrencies.end();
}

bool looks_like_number(std::string_view text) {
  return std::ranges::any_of(std::string_view(".,"), [&](char decimal) {
    const std::optional<Quantity> quantity = parse_quantity(text, decimal);
    return quantity && (quantity->unit.empty() || is_number_sign(quantity->unit));
  });
}

std::optional<char> proven_decimal(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  // Most numbers have one mark, with other than three digits after it, and need not be parsed both ways.
  if (const size_t mark = text.find_last_not_of("0123456789");
      text.size() - mark != 4 && (text[mark] == '.' || text[mark] == ',') && parse_plain_number(text, text[mark])) {
    return text[mark];
  }
  const bool with_point = parse_quantity(text, '.').has_value();
  const bool with_comma = parse_quantity(text, ',').has_value();
  if (with_point == with_comma) return std::nullopt;
  return with_point ? '.' : ',';
}

bool has_leading_zero(std::string_view text) {
  return text.size() > 1 && text[0] == '0' && std::ranges::all_of(text, is_digit);
}

}  // namespace manyfit
