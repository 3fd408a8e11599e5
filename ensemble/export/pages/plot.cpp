#include "ensemble/export/pages/plot.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

namespace manyfit::pages {
namespace {

/// Marks are placed on a square of this side, which is stretched over the plot.
constexpr int kSide = 1000;

std::string as_percent(double place) { return fmt::format("{:.2f}%", 100 * place); }

Html title_of(const Html& title, const Axis& axis) {
  return {"{}{}", title, axis.is_logarithmic() ? " (log scale)" : ""};
}

}  // namespace

std::string_view class_of(Ink ink) {
  constexpr std::string_view kClasses[]{"main", "second", "third", "faint", "guide"};
  return kClasses[static_cast<size_t>(ink)];
}

Plot::Plot(Axis x, Html x_title, Axis y, Html y_title)
    : x_(std::move(x)), y_(std::move(y)), x_title_(std::move(x_title)), y_title_(std::move(y_title)) {}

std::string Plot::place(Point point) const {
  return fmt::format("{:.0f} {:.0f}", kSide * x_.place(point.x), kSide * (1 - y_.place(point.y)));
}

std::string Plot::path_through(std::span<const Point> points) const {
  std::string path;
  for (const Point& point : points) path += (path.empty() ? "M" : "L") + place(point);
  return path;
}

void Plot::line(std::span<const Point> points, Ink ink) {
  if (points.size() == 1) return dots(points, ink);
  marks_ += {"<path class=\"line {}\" d=\"{}\"/>\n", class_of(ink), path_through(points)};
}

void Plot::band(std::span<const Point> lower, std::span<const Point> upper, Ink ink) {
  std::vector<Point> outline(lower.begin(), lower.end());
  outline.insert(outline.end(), upper.rbegin(), upper.rend());
  marks_ += {"<path class=\"band {}\" d=\"{}\"/>\n", class_of(ink), path_through(outline)};
}

void Plot::dots(std::span<const Point> points, Ink ink, int diameter) {
  constexpr int kPlacesApart = 72;  // on each axis, which bounds the size of the page
  std::set<std::pair<int, int>> taken;
  std::string path;
  for (const Point& point : points) {
    if (taken.emplace(kPlacesApart * x_.place(point.x), kPlacesApart * y_.place(point.y)).second)
      path += fmt::format("M{}h0", place(point));
  }
  if (path.empty()) return;
  marks_ += {"<path class=\"dots {}\" stroke-width=\"{}\" d=\"{}\"/>\n", class_of(ink), diameter, path};
}

void Plot::tiles(std::span<const Point> points, double size, double opacity) {
  std::string path;
  const double half = size / 2;
  for (const auto& [x, y] : points)
    path += path_through({{{x - half, y - half}, {x + half, y - half}, {x + half, y + half}, {x - half, y + half}}});
  marks_ += {"<path class=\"tiles main\" opacity=\"{}\" d=\"{}\"/>\n", fmt::format("{:.2f}", opacity), path};
}

void Plot::label(double y, std::string_view text) {
  labels_ += {R"(<text class="inside" x="6" y="{}" dy="-9">{}</text>)", as_percent(1 - y_.place(y)), text};
}

void Plot::add_to_legend(Ink ink, std::string_view meaning) {
  legend_ += {R"(<span><i class="{}"></i>{}</span>)", class_of(ink), meaning};
}

Html Plot::frame() const {
  Html frame;
  for (const auto& [value, label] : x_.ticks()) {
    const std::string x = as_percent(x_.place(value));
    frame += {R"(<line x1="{}" x2="{}" y2="100%"/><text class="x" x="{}" y="100%" dy="18">{}</text>)", x, x, x, label};
  }
  for (const auto& [value, label] : y_.ticks()) {
    const std::string y = as_percent(1 - y_.place(value));
    frame += {R"(<line x2="100%" y1="{}" y2="{}"/><text class="y" x="-8" y="{}" dy="4">{}</text>)", y, y, y, label};
  }
  frame += R"(<line class="edge" x2="100%" y1="100%" y2="100%"/>)";
  return frame;
}

Html Plot::html(std::string_view description, int height) const {
  size_t letters = 0;
  for (const Axis::Tick& tick : y_.ticks()) letters = std::max(letters, tick.label.size());
  const Html above(R"(<div class="above"><span>{}</span><span class="legend">{}</span></div>)", title_of(y_title_, y_),
                   legend_);
  const Html marks(R"(<svg viewBox="0 0 {} {}" preserveAspectRatio="none">{}</svg>)", kSide, kSide, marks_);
  const Html picture(R"(<svg role="img" aria-label="{}" width="100%" height="{}">{}{}{}</svg>)", description, height,
                     frame(), marks, labels_);
  const Html below(R"(<div class="below">{}{}</div>)", title_of(x_title_, x_), caption_);
  return {R"(<figure>{}<div class="plot" style="padding-left:calc({}ch + 12px);">{}{}</div></figure>)", above, letters,
          picture, below};
}

}  // namespace manyfit::pages
