#include "ensemble/export/pages/feature_plot.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {
namespace {

constexpr int kPanelHeight = 170;

double spread_of(const FeaturePlot::Series& series, size_t point) {
  return series.spreads.empty() ? 0 : series.spreads[point];
}

bool is_drawn(const FeaturePlot::Series& series, size_t point) {
  return std::isfinite(series.heights[point] + spread_of(series, point));
}

/// The first of several series has larger dots, so that it shows where they agree.
int diameter_of(const FeaturePlot& what, const FeaturePlot::Series& series) {
  return what.series.size() > 1 && &series == what.series.data() ? 9 : 5;
}

void add_legend(const FeaturePlot& what, Plot& plot) {
  constexpr size_t kMostLetters = 32;
  for (const FeaturePlot::Series& series : what.series) {
    if (!series.meaning.empty()) plot.add_to_legend(series.ink, printable(series.meaning, kMostLetters));
  }
}

Axis axis_of_numbers(std::span<const double> values) {
  constexpr double kWide = 10;
  const bool is_skewed = !values.empty() && values[values.size() / 2] < std::lerp(values.front(), values.back(), 0.2);
  Axis axis = Axis::around(values, is_skewed ? kWide : INFINITY);
  if (std::ranges::all_of(values, [](double value) { return std::abs(value - std::round(value)) < 1e-4; }))
    axis.keep_whole_ticks();
  return axis;
}

/// Dates are long to write, so there are only three.
Axis axis_of_dates(std::span<const double> seconds) {
  Axis axis = Axis::around(seconds, INFINITY);
  const bool has_days = seconds.back() - seconds.front() > 5 * kSecondsPerDay;
  const bool is_time_of_day = seconds.front() >= 0 && seconds.back() <= kSecondsPerDay;
  std::vector<Axis::Tick> ticks;
  for (const double part : has_days || is_time_of_day ? std::vector{0.1, 0.5, 0.9} : std::vector{0.2, 0.8}) {
    const double unit = has_days ? kSecondsPerDay : 60;
    const double value = unit * std::round(std::lerp(seconds.front(), seconds.back(), part) / unit);
    const std::string date = format_date(value + (is_time_of_day ? 1 : 0)).substr(0, 16);
    if (ticks.empty() || ticks.back().value != value) ticks.push_back({value, is_time_of_day ? date.substr(11) : date});
  }
  axis.set_ticks(std::move(ticks));
  return axis;
}

Html caption_of_missing(const FeaturePlot& what) {
  Html figures;
  for (const FeaturePlot::Series& series : what.series) {
    figures += {R"(<span><i class="{}"></i>{}</span>)", class_of(series.ink), figure(series.heights.back(), 3)};
  }
  return {R"(<span class="legend missing"><span>where missing:</span>{}</span>)", figures};
}

Html along_numbers(const FeaturePlot& what, const Axis& heights, const Html& title) {
  const bool has_missing = std::isnan(what.values.back());
  const std::span values = std::span(what.values).first(what.values.size() - (has_missing ? 1 : 0));
  const bool has_dates = what.type == ColumnType::date && !values.empty();
  Plot plot(has_dates ? axis_of_dates(values) : axis_of_numbers(values), name(what.feature), heights, title);
  for (const FeaturePlot::Series& series : what.series) {
    const auto points = [&](double side) {
      return collect_if<Point>(
          indices(values.size()), [&](size_t i) { return is_drawn(series, i); },
          [&](size_t i) {
            return Point{values[i], series.heights[i] + side * spread_of(series, i)};
          });
    };
    if (!series.spreads.empty()) plot.band(points(-1), points(1), series.ink);
    plot.line(points(0), series.ink);
    plot.dots(points(0), series.ink, diameter_of(what, series));
  }
  add_legend(what, plot);
  if (has_missing) plot.set_caption(caption_of_missing(what));
  return plot.html("Along the values of " + printable(what.feature, 60), kPanelHeight);
}

Html along_categories(const FeaturePlot& what, const Axis& heights, const Html& title) {
  constexpr int kLineHeight = 30;
  constexpr size_t kMostLetters = 24;
  const size_t count = what.labels.size();
  Plot plot(heights, title, Axis::of_lines(count), name(what.feature));
  for (size_t i = 0; i < count; ++i)
    plot.label(-static_cast<double>(i),
               std::isnan(what.values[i]) ? "(missing)" : printable(what.labels[i], kMostLetters));
  for (const FeaturePlot::Series& series : what.series) {
    for (const size_t i : indices_where(count, [&](size_t own) { return is_drawn(series, own); })) {
      const auto point = [&](double side) {
        return Point{series.heights[i] + side * spread_of(series, i), -static_cast<double>(i)};
      };
      if (!series.spreads.empty()) plot.line({{point(-1), point(1)}}, series.ink);
      plot.dots({{point(0)}}, series.ink, 3 + diameter_of(what, series));
    }
  }
  add_legend(what, plot);
  return plot.html("For the categories of " + printable(what.feature, 60),
                   std::max(kPanelHeight, kLineHeight * static_cast<int>(count)));
}

}  // namespace

std::vector<double> FeaturePlot::extent() const {
  std::vector<double> ends;
  for (const Series& own : series) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_drawn(own, i) && (type == ColumnType::category || !std::isnan(values[i])))
        ends.insert(ends.end(), {own.heights[i] - spread_of(own, i), own.heights[i] + spread_of(own, i)});
    }
  }
  return ends;
}

Html FeaturePlot::html(const Axis& heights, const Html& title) const {
  return type == ColumnType::category ? along_categories(*this, heights, title) : along_numbers(*this, heights, title);
}

}  // namespace manyfit::pages
