// Charts as SVG that needs no script and no style sheet.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tessera::bench {

/// For HTML or SVG, in text or in an attribute.
std::string escape_xml(std::string_view text);

struct Axis {
  std::string label;
  /// Ascending. The axis reaches a little beyond the first and the last.
  std::vector<double> ticks;
  bool logarithmic = false;

  /// From zero, in round steps.
  static Axis make_linear(std::string label, double max_value);
};

struct DataPoint {
  double x = 0;
  double y = 0;

  std::string tooltip{};
};

class Plot {
 public:
  Plot(const std::string& title, Axis x, Axis y, int width, int height);

  void add_line(const std::vector<DataPoint>& points, std::string_view colour);
  void add_dots(const std::vector<DataPoint>& points, std::string_view colour);
  void add_rings(const std::vector<DataPoint>& points);
  /// Adds an item to the legend. Without a colour it is a ring.
  void add_legend_item(const std::string& label, std::string_view colour = {});

  [[nodiscard]] std::string svg() const { return svg_ + "</svg>\n"; }

 private:
  [[nodiscard]] double to_pixel_x(double x) const;
  [[nodiscard]] double to_pixel_y(double y) const;
  void add_circle(double left, double top, std::string_view colour, const std::string& tooltip);
  void add_text(double left, double top, std::string_view attributes, std::string_view content);

  Axis x_;
  Axis y_;
  int width_;
  int height_;
  double legend_width_ = 0;
  std::string svg_;
};

}  // namespace tessera::bench
