#include "ensemble/export/pages/axis.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ensemble/export/pages/text.hpp"

namespace manyfit::pages {
namespace {

constexpr double kLargest = 1e300;  // so that a difference cannot overflow
constexpr size_t kMostTicks = 6;

std::string label_of(double value) {
  const double size = std::abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return fmt::format("{:.10g}", value);
  for (const auto& [unit, suffix] : {std::pair{1e12, "T"}, {1e9, "B"}, {1e6, "M"}}) {
    if (size >= unit) return fmt::format("{:.10g}{}", value / unit, suffix);
  }
  return size >= 1e4 ? fmt::format("{:.10g}k", value / 1e3) : fmt::format("{:.10g}", value);
}

/// The multiples of 1, 2 or 5 times a power of ten: as many as fit, which is fewer if they are long to write.
std::vector<Axis::Tick> even_ticks(double low, double high) {
  constexpr size_t kMostLetters = 30;
  const double power = std::pow(10, std::floor(std::log10((high - low) / kMostTicks)));
  std::vector<Axis::Tick> ticks;
  for (const double factor : {1, 2, 5, 10, 20}) {
    const double step = factor * power;
    const double first = std::ceil(low / step);
    size_t letters = 0;
    ticks.clear();
    for (int i = 0; ticks.size() <= kMostTicks && (first + i) * step <= high; ++i) {
      ticks.push_back({(first + i) * step, label_of((first + i) * step)});
      letters += ticks.back().label.size();
    }
    if (ticks.size() <= kMostTicks && letters <= kMostLetters) break;
  }
  return ticks;
}

/// 1, 2 and 5 in each decade, or 1 and 3, or only some decades.
std::vector<Axis::Tick> logarithmic_ticks(double low, double high) {
  const double decades = std::log10(high) - std::log10(low);
  const auto stride = static_cast<int>(std::ceil(decades / (kMostTicks - 1)));
  const auto digits = decades < 2 ? std::vector{1, 2, 5} : decades < 3 ? std::vector{1, 3} : std::vector{1};
  std::vector<Axis::Tick> ticks;
  for (auto decade = static_cast<int>(std::floor(std::log10(low))); decade <= std::log10(high); decade += stride) {
    for (const int digit : digits) {
      const double value = digit * std::pow(10.0, decade);
      if (value >= low && value <= high) ticks.push_back({value, label_of(value)});
    }
  }
  return ticks.size() > 1 ? ticks : even_ticks(low, high);
}

}  // namespace

Axis::Axis(double low, double high, Spacing spacing)
    : low_(std::clamp(low, -kLargest, kLargest)), high_(std::clamp(high, -kLargest, kLargest)), spacing_(spacing) {
  if (const double size = std::max(std::abs(low_), 1e-100); high_ - low_ < 1e-8 * size) {
    const double room = low_ == 0 ? 1 : size / 10;
    high_ = low_ + room;
    low_ -= room;
  }
  if (low_ <= 0) spacing_ = Spacing::even;
  ticks_ = is_logarithmic() ? logarithmic_ticks(low_, high_) : even_ticks(low_, high_);
}

Axis Axis::around(std::span<const double> values, double ratio) {
  constexpr double kMargin = 0.06;
  if (values.empty()) return {0, 1};
  const auto [low, high] = std::ranges::minmax(values);
  if (low > 0 && high > ratio * low) {
    const double margin = std::exp(kMargin * (std::log(high) - std::log(low)));
    return {low / margin, high * margin, Spacing::logarithmic};
  }
  const double margin = kMargin * high - kMargin * low;
  return {low - margin, high + margin};
}

Axis Axis::of_fractions(double largest) {
  double top = 1;
  for (const double lower : {0.4, 0.2, 0.08, 0.04}) top = largest <= lower ? lower : top;
  Axis axis(0, top);
  axis.ticks_.clear();
  for (const double part : {0.0, 0.25, 0.5, 0.75, 1.0}) axis.ticks_.push_back({part * top, percent(part * top)});
  return axis;
}

Axis Axis::of_lines(size_t count) {
  Axis axis(0.6 - static_cast<double>(count), 0.7);
  axis.ticks_.resize(count);
  for (size_t i = 0; i < count; ++i) axis.ticks_[i] = {-static_cast<double>(i), ""};
  return axis;
}

double Axis::place(double value) const {
  const auto stretched = [&](double own) { return is_logarithmic() ? std::log(own) : own; };
  return (stretched(std::clamp(value, low_, high_)) - stretched(low_)) / (stretched(high_) - stretched(low_));
}

void Axis::keep_whole_ticks() {
  std::erase_if(ticks_, [](const Tick& tick) { return std::abs(tick.value - std::round(tick.value)) > 1e-9; });
}

}  // namespace manyfit::pages
