// The results of `compare`, as text, CSV and HTML.
#pragma once

#include <cmath>
#include <filesystem>
#include <span>

#include "bench/backend_comparison.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::bench {

double compute_geometric_mean(const auto& values) {
  double log_sum = 0;
  for (const double value : values) log_sum += std::log(value);
  return std::exp(log_sum / static_cast<double>(values.size()));
}

/// Why the vendor may run below its speed, which inflates the speed-ups.
std::vector<std::string> get_vendor_warnings(const vendor::Lapack& lapack);

/// Names the kernels, the cores and the vendor.
void print_backends(const vendor::Lapack& lapack);
void print_header();
void print_row(const BackendComparison& comparison);

/// Reports the current problem on standard error. On a terminal, the destructor erases the line.
class Progress {
 public:
  Progress(const Shape& shape, std::size_t done, std::size_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
};

/// Prints the selected plan and its source.
void explain_plan(const Shape& shape, const Options& options);

void write_csv(const std::filesystem::path& path, std::span<const BackendComparison> comparisons);

/// A self-contained page: a summary, and for each routine the backends' rates, the tuned plans and the search paths.
void write_html_report(const std::filesystem::path& path, std::span<const BackendComparison> comparisons,
                       const vendor::Lapack& lapack);

}  // namespace tessera::bench
