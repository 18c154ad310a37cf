// Charts as inline SVG, styled by the page.
#pragma once

#include <array>
#include <optional>

#include "page.h"

namespace nearhop::cli {

using Point = std::array<double, 2>;

struct Curve {
  std::string name;
  /// In order of x. Those that are not finite are left out, and a long curve is thinned.
  std::vector<Point> points{};
};

/// One or two curves. `mark` is an x at which to draw a dashed line.
Html line_chart(std::vector<Curve> curves, std::string_view x_name, std::optional<double> mark);

struct Bar {
  /// Shown under the bar, if there is room.
  std::string label;
  double value = 0;
  /// Shown when the pointer is over it.
  std::string hint{};
};

Html bar_chart(const std::vector<Bar>& bars, std::string_view x_name);

struct Dot {
  /// In the unit square.
  Point place{};
  /// From 0 to 1.
  double size = 0;
  /// 0 or 1.
  int color = 0;
  std::string hint{};
  /// Written beside the dot, unless it would cover an earlier dot's.
  std::string name{};
};

Html scatter_chart(const std::vector<Dot>& dots);

}  // namespace nearhop::cli
