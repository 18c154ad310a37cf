#include "charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace nearhop::cli {
namespace {

// The plot's place in a picture of 500 by 270.
constexpr double kLeft = 52;
constexpr double kRight = 488;
constexpr double kTop = 24;
constexpr double kBottom = 228;
constexpr std::size_t kMaxPoints = 400;

// Maps a range of values, widened to round numbers, to pixels.
class Axis {
 public:
  Axis(double low, double high, double first_pixel, double last_pixel, double least_step = 0)
      : first_pixel_(first_pixel), last_pixel_(last_pixel) {
    const double rough = std::max({(high - low) / 5, std::abs(high) * 1e-4, least_step, 1e-12});
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = 10 * power;
    for (const double factor : {5, 2, 1}) step_ = factor * power >= rough ? factor * power : step_;
    low_ = std::floor(low / step_);
    high_ = std::max(std::ceil(high / step_), low_ + 1);
  }

  double operator()(double value) const {
    return std::lerp(first_pixel_, last_pixel_, (value / step_ - low_) / (high_ - low_));
  }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; low_ + i <= high_; ++i) values.push_back((low_ + i) * step_);
    return values;
  }

 private:
  double first_pixel_;
  double last_pixel_;
  double step_;
  double low_;  // in steps
  double high_;
};

std::string text_at(double x, double y, std::string_view anchor, std::string_view text,
                    std::string_view style = "") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" class="{}">{}</text>)", x, y,
                     anchor, style, escaped(text, 40));
}

std::string tick_text(double value) {
  if (std::abs(value) >= 1e6) return fmt::format("{:.4g}M", value / 1e6);
  return std::abs(value) >= 1e4 ? fmt::format("{:.5g}k", value / 1e3)
                                : fmt::format("{:.5g}", value);
}

Html plot(const Axis& y, std::string_view x_name, std::string_view marks) {
  std::string grid;
  for (const double tick : y.ticks()) {
    grid += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>{3})", kLeft, kRight,
                        y(tick), text_at(kLeft - 8, y(tick) + 4, "end", tick_text(tick)));
  }
  return {fmt::format(R"(<svg viewBox="0 0 500 270" role="img">{}{}{}</svg>)", grid, marks,
                      text_at((kLeft + kRight) / 2, kBottom + 38, "middle", x_name))};
}

// Keeps the lowest and the highest of each stretch, so that no spike is hidden.
std::vector<Point> thinned(const std::vector<Point>& points) {
  if (points.size() <= kMaxPoints) return points;
  std::vector<Point> kept;
  constexpr std::size_t kStretches = kMaxPoints / 2;
  for (std::size_t i = 0; i < kStretches; ++i) {
    const std::ranges::subrange stretch(points.begin() + i * points.size() / kStretches,
                                        points.begin() + (i + 1) * points.size() / kStretches);
    const auto [low, high] = std::ranges::minmax(stretch, {}, [](Point p) { return p[1]; });
    kept.insert(kept.end(), {std::min(low, high), std::max(low, high)});
  }
  return kept;
}

}  // namespace

Html line_chart(std::vector<Curve> curves, std::string_view x_name, std::optional<double> mark) {
  std::vector<Point> all;
  for (Curve& curve : curves) {
    std::erase_if(curve.points, [](Point point) { return !std::isfinite(point[1]); });
    curve.points = thinned(curve.points);
    all.insert(all.end(), curve.points.begin(), curve.points.end());
  }
  if (all.empty()) return {};
  const auto [low, high] = std::ranges::minmax(all, {}, [](Point point) { return point[1]; });
  const Axis x(0, std::ranges::max(all)[0], kLeft, kRight, 1);
  const Axis y(low[1], high[1], kBottom, kTop);
  std::string marks;
  for (const double tick : x.ticks()) {
    marks += text_at(x(tick), kBottom + 18, "middle", tick_text(tick));
  }
  if (mark) {
    marks += fmt::format(R"(<line class="mark" x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)",
                         x(*mark), kTop, kBottom);
  }
  for (int i = 0; i < std::ssize(curves); ++i) {
    const auto& [name, points] = curves[i];
    if (points.empty()) continue;
    std::string path;
    for (const auto& [at, value] : points) path += fmt::format("{:.1f},{:.1f} ", x(at), y(value));
    marks += fmt::format(
        R"(<g class="c{}"><polyline points="{}"/><circle cx="{:.1f}" cy="{:.1f}" r="3"/>{}</g>)", i,
        path, x(points.back()[0]), y(points.back()[1]),
        text_at(kRight - 95 * (1 - i), 12, "end", "\u2014 " + name, "key"));
  }
  return plot(y, x_name, marks);
}

Html bar_chart(const std::vector<Bar>& bars, std::string_view x_name) {
  if (bars.empty()) return {};
  const Axis y(0, std::ranges::max(bars, {}, &Bar::value).value, kBottom, kTop, 1);
  const double width = (kRight - kLeft) / static_cast<double>(bars.size());
  std::size_t longest = 0;
  for (const Bar& bar : bars) longest = std::max(longest, bar.label.size());
  const auto label_every =
      static_cast<int>(std::ceil(8 * static_cast<double>(longest + 1) / width));
  std::string marks;
  for (int i = 0; i < std::ssize(bars); ++i) {
    // Whatever is not zero can be seen.
    const double height = bars[i].value > 0 ? std::max(kBottom - y(bars[i].value), 1.5) : 0;
    marks += fmt::format(
        R"(<rect class="c0" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="1.5">)"
        "<title>{}</title></rect>",
        kLeft + (i + 0.08) * width, kBottom - height, 0.84 * width, height, escaped(bars[i].hint));
    if (i % label_every == 0) {
      marks += text_at(kLeft + (i + 0.5) * width, kBottom + 18, "middle", bars[i].label);
    }
  }
  return plot(y, x_name, marks);
}

Html scatter_chart(const std::vector<Dot>& dots) {
  const auto pixel = [](const Dot& dot) {
    return Point{200 + 600 * dot.place[0], 20 + 600 * dot.place[1]};
  };
  const double least_radius = dots.size() < 200 ? 4 : 1.8;
  const auto radius = [&](const Dot& dot) { return least_radius + 6 * dot.size; };
  std::string marks;
  for (const Dot& dot : dots | std::views::reverse) {
    marks += fmt::format(
        R"(<circle class="c{}" cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}</title></circle>)"
        "\n",
        dot.color, pixel(dot)[0], pixel(dot)[1], radius(dot), escaped(dot.hint, 100));
  }
  std::string names;
  std::vector<std::array<double, 3>> taken;  // left, right and middle
  for (const Dot& dot : dots) {
    const double left = pixel(dot)[0] + radius(dot) + 2;
    const double right = left + 8 * static_cast<double>(std::min<std::size_t>(dot.name.size(), 40));
    const double y = pixel(dot)[1];
    const auto covers = [&](const std::array<double, 3>& other) {
      return left < other[1] && other[0] < right && std::abs(y - other[2]) < 14;
    };
    if (dot.name.empty() || std::ranges::any_of(taken, covers)) continue;
    taken.push_back({left, right, y});
    names += text_at(left, y + 4, "start", dot.name, "name");
  }
  return {
      fmt::format(R"(<svg viewBox="0 0 1000 640" role="img"><g fill-opacity=".6">{}</g>{}</svg>)",
                  marks, names)};
}

}  // namespace nearhop::cli
