#pragma once

#include <array>
#include <span>
#include <string_view>

#include "ensemble/export/pages/axis.hpp"
#include "ensemble/export/pages/html.hpp"

namespace manyfit::pages {

struct Point {
  double x;
  double y;
};

/// The style sheet has their colours, for light and dark. A guide is dashed.
enum class Ink { main, second, third, faint, guide };
/// For series of equal standing.
constexpr std::array kInks{Ink::main, Ink::second, Ink::third};

std::string_view class_of(Ink ink);

/// An SVG plot that fills any width without a script: its marks stretch, and its text and strokes keep their size.
class Plot {
 public:
  Plot(Axis x, Html x_title, Axis y, Html y_title);

  void line(std::span<const Point> points, Ink ink);
  void band(std::span<const Point> lower, std::span<const Point> upper, Ink ink);
  /// Dots that would hide each other are drawn once. The diameter is in pixels.
  void dots(std::span<const Point> points, Ink ink, int diameter = 7);
  /// Rectangles around the points, of a `size` in the units of even axes, and with an opacity up to 1.
  void tiles(std::span<const Point> points, double size, double opacity);
  /// Text inside the plot, at its left edge and above the height `y`.
  void label(double y, std::string_view text);
  void add_to_legend(Ink ink, std::string_view meaning);
  void set_caption(Html caption) { caption_ = std::move(caption); }

  /// `description` is for those who cannot see it. The height is in pixels.
  Html html(std::string_view description, int height = 240) const;

 private:
  std::string path_through(std::span<const Point> points) const;
  std::string place(Point point) const;
  Html frame() const;

  Axis x_;
  Axis y_;
  Html x_title_;
  Html y_title_;
  Html marks_;
  Html labels_;
  Html legend_;
  Html caption_;
};

}  // namespace manyfit::pages
