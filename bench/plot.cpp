#include "bench/plot.hpp"

#include <cmath>

#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

constexpr double left_margin = 56;
constexpr double right_margin = 20;
constexpr double top_margin = 56;
constexpr double bottom_margin = 44;

/// Where a value lies on an axis, from 0 to 1.
double get_axis_fraction(const Axis& axis, double value) {
  const auto scaled = [&](double unscaled) { return axis.logarithmic ? std::log(unscaled) : unscaled; };
  const double span = scaled(axis.ticks.back()) - scaled(axis.ticks.front());
  if (span == 0) return 0.5;
  const double margin = axis.logarithmic ? 0.05 : 0;
  return margin + (1 - 2 * margin) * (scaled(value) - scaled(axis.ticks.front())) / span;
}

}  // namespace

std::string escape_xml(std::string_view text) {
  std::string safe;
  for (const char c : text) safe += std::string_view("<>&\"'").contains(c) ? format_text("&#{:d};", c) : std::string{c};
  return safe;
}

Axis Axis::make_linear(std::string label, double max_value) {
  const double decade = std::pow(10, std::floor(std::log10(max_value / 6)));
  const double step = decade * (max_value <= 12 * decade ? 2 : max_value <= 30 * decade ? 5 : 10);
  Axis axis{std::move(label), {0}};
  while (axis.ticks.back() < max_value) axis.ticks.push_back(step * static_cast<double>(axis.ticks.size()));
  return axis;
}

Plot::Plot(const std::string& title, Axis x, Axis y, int width, int height)
    : x_(std::move(x)), y_(std::move(y)), width_(width), height_(height) {
  svg_ = format_text(R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" font-family="sans-serif" font-size="12" )"
                     R"(width="{0}" height="{1}" viewBox="0 0 {0} {1}"><title>{2}</title>)"
                     R"(<rect width="100%" height="100%" fill="white"/>)",
                     width, height, escape_xml(title));
  add_text(left_margin, 20, R"(font-size="14" font-weight="bold")", title);
  for (const double tick : y_.ticks) {
    svg_ +=
        format_text(R"(<path stroke="#ddd" d="M{} {:.1f}H{}"/>)", left_margin, to_pixel_y(tick), width - right_margin);
    add_text(left_margin - 8, to_pixel_y(tick) + 4, R"(text-anchor="end")", format_text("{:g}", tick));
  }
  constexpr double label_width = 34;
  double free_from = 0;
  for (const double tick : x_.ticks) {
    if (to_pixel_x(tick) < free_from) continue;
    add_text(to_pixel_x(tick), height - bottom_margin + 18, R"(text-anchor="middle")", format_text("{:g}", tick));
    free_from = to_pixel_x(tick) + label_width;
  }
  add_text((left_margin + width - right_margin) / 2, height - 8, R"(text-anchor="middle")", x_.label);
  add_text(-(top_margin + height - bottom_margin) / 2, 16, R"*(text-anchor="middle" transform="rotate(-90)")*",
           y_.label);
}

double Plot::to_pixel_x(double x) const {
  return std::lerp(left_margin, width_ - right_margin, get_axis_fraction(x_, x));
}
double Plot::to_pixel_y(double y) const {
  return std::lerp(height_ - bottom_margin, top_margin, get_axis_fraction(y_, y));
}

void Plot::add_text(double left, double top, std::string_view attributes, std::string_view content) {
  svg_ += format_text("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", left, top, attributes, escape_xml(content));
}

void Plot::add_circle(double left, double top, std::string_view colour, const std::string& tooltip) {
  const std::string style = colour.empty() ? R"(r="7.5" fill="none" stroke="black" stroke-width="1.5")"
                                           : format_text(R"(r="3.5" fill="{}")", colour);
  svg_ += format_text(R"(<circle cx="{:.1f}" cy="{:.1f}" {})", left, top, style);
  svg_ += tooltip.empty() ? "/>\n" : format_text("><title>{}</title></circle>\n", escape_xml(tooltip));
}

void Plot::add_line(const std::vector<DataPoint>& points, std::string_view colour) {
  svg_ += format_text(R"(<polyline fill="none" stroke-width="2" stroke="{}" points=")", colour);
  for (const DataPoint& point : points) svg_ += format_text("{:.1f},{:.1f} ", to_pixel_x(point.x), to_pixel_y(point.y));
  svg_ += "\"/>\n";
  add_dots(points, colour);
}

void Plot::add_dots(const std::vector<DataPoint>& points, std::string_view colour) {
  for (const DataPoint& point : points) add_circle(to_pixel_x(point.x), to_pixel_y(point.y), colour, point.tooltip);
}

void Plot::add_rings(const std::vector<DataPoint>& points) { add_dots(points, {}); }

void Plot::add_legend_item(const std::string& label, std::string_view colour) {
  constexpr double letter_width = 6.6;
  add_circle(left_margin + legend_width_ + 7, 37, colour, "");
  add_text(left_margin + legend_width_ + 18, 41, "", label);
  legend_width_ += 28 + letter_width * static_cast<double>(label.size());
}

}  // namespace tessera::bench
