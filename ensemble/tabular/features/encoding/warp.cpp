#include "ensemble/tabular/features/encoding/warp.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "ensemble/tabular/features/bounds.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// `place_of(i)` is where knot i lies, and rises with i.
double lift_at(const Warp& warp, double value, const auto& place_of) {
  const auto is_below = [&](const double& knot) { return place_of(&knot - warp.knots.data()) <= value; };
  const size_t next = std::ranges::partition_point(warp.knots, is_below) - warp.knots.begin();
  if (next == 0) return warp.lifts.front();
  if (next == warp.knots.size()) return warp.lifts.back();
  const double from = place_of(next - 1);
  return std::lerp(warp.lifts[next - 1], warp.lifts[next], (value - from) / (place_of(next) - from));
}

/// From 0 to 1. Ties share the middle of their ranks.
double rank_among(std::span<const double> sorted, double value) {
  const auto ties = std::ranges::equal_range(sorted, value);
  const auto below = static_cast<double>(ties.begin() - sorted.begin());
  return (below + static_cast<double>(ties.size()) / 2) / static_cast<double>(sorted.size());
}

std::vector<double> centred(std::vector<double> values) {
  const double mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  for (double& value : values) value -= mean;
  return values;
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Between the values' ranks and what a network sees of them without a warp.
double correlation_with_ranks(std::span<const double> sorted, double median, double spread) {
  const auto seen = centred(collect<double>(sorted, [&](double value) {
    // Not std::hypot, whose symbol would bar a wheel from systems with glibc 2.34.
    const double scaled = std::clamp((value - median) / spread, -1e100, 1e100);
    return scaled / std::sqrt(1 + scaled * scaled / 9);
  }));
  const auto ranks = centred(collect<double>(sorted, [&](double value) { return rank_among(sorted, value); }));
  return dot(seen, ranks) / std::sqrt(dot(seen, seen) * dot(ranks, ranks));
}

}  // namespace

Warp Warp::fit(std::vector<double> values) {
  constexpr size_t kValuesBetweenKnots = 16;
  constexpr size_t kLeastKnots = 5;
  constexpr double kEvenEnough = 0.975;  // a Gaussian has 0.985
  constexpr double kSpreadsLifted = 6;   // so that in the middle half, the rank has three times the value's say
  constexpr double kLeastGap = 1e-3;     // in spreads: closer knots would magnify rounding errors

  const size_t pieces = std::min(kMostKnots - 1, values.size() / kValuesBetweenKnots);
  if (pieces + 1 < kLeastKnots) return {};
  std::ranges::sort(values);
  const auto at = [&](size_t part, size_t parts) { return values[(values.size() - 1) * part / parts]; };
  const std::vector<double> deviations = centred(values);
  const double deviation = std::sqrt(dot(deviations, deviations) / static_cast<double>(values.size()));
  const double middle_half = at(3, 4) - at(1, 4);
  const double spread = differ_by_rounding(at(1, 4), at(3, 4)) ? deviation : middle_half;
  if (differ_by_rounding(values.front(), values.back()) || !std::isnormal(spread)) return {};
  if (!(correlation_with_ranks(values, at(1, 2), spread) < kEvenEnough)) return {};

  Warp warp;
  for (size_t piece = 0; piece <= pieces; ++piece) {
    const double knot = at(piece, pieces);
    if (!warp.empty() && knot - warp.knots.back() < kLeastGap * spread) continue;
    warp.knots.push_back(knot);
    warp.lifts.push_back(kSpreadsLifted * spread * (rank_among(values, knot) - 0.5));
  }
  return warp.knots.size() >= kLeastKnots ? warp : Warp();
}

double Warp::apply(double value) const {
  return empty() ? value : value + lift_at(*this, value, [&](size_t i) { return knots[i]; });
}

double Warp::invert(double warped) const {
  return empty() ? warped : warped - lift_at(*this, warped, [&](size_t i) { return knots[i] + lifts[i]; });
}

bool Warp::is_sound() const {
  const auto rises = [](std::span<const double> all) {
    return std::ranges::adjacent_find(all, std::greater_equal()) == all.end() &&
           (all.empty() || std::isfinite(all.back() - all.front()));
  };
  return knots.size() == lifts.size() && knots.size() != 1 && knots.size() <= kMostKnots && rises(knots) &&
         rises(lifts);
}

}  // namespace manyfit
