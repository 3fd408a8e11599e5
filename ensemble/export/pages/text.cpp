#include "ensemble/export/pages/text.hpp"

#include <cmath>

#include <fmt/format.h>

namespace manyfit::pages {
namespace {

constexpr const char* kDash = "–";
constexpr double kTooManyDigits = 1e12;

}  // namespace

std::string figure(std::optional<double> value, int digits) {
  if (!value || !std::isfinite(*value)) return kDash;
  return std::abs(*value) >= std::pow(10, digits - 1) ? whole(*value) : fmt::format("{:.{}g}", *value, digits);
}

std::string whole(double value) {
  if (!(std::abs(value) < kTooManyDigits)) return fmt::format("{:.4g}", value);
  std::string digits = std::to_string(std::llround(value));
  for (auto place = std::ssize(digits) - 3; place > (value < 0 ? 1 : 0); place -= 3) digits.insert(place, ",");
  return digits;
}

std::string percent(std::optional<double> fraction) {
  if (!fraction || !std::isfinite(*fraction)) return kDash;
  if (*fraction > 0 && *fraction < 0.01) return fmt::format("{:.1g}%", 100 * *fraction);
  if (*fraction > 0.99 && *fraction < 1) return fmt::format("{:.1f}%", std::floor(1000 * *fraction) / 10);
  return whole(100 * *fraction) + "%";
}

std::string in_words(double count, std::string_view one, std::string_view several) {
  if (std::round(count) == 1) return fmt::format("1 {}", one);
  return several.empty() ? fmt::format("{} {}s", whole(count), one) : fmt::format("{} {}", whole(count), several);
}

}  // namespace manyfit::pages
