// One time step of a stencil on a cube, with all tunable choices as parameters.
#pragma once

#include <array>

#include "bench/kernels/harness.hpp"

namespace tessera::kernels {

enum class StencilKind {
  seven_point,
  twenty_seven_point,
  /// D3Q19 lattice Boltzmann: each cell pulls a population from each neighbour, and relaxes them toward equilibrium.
  lattice,
};

/// Of a stencil's centre, faces, edges and corners.
inline constexpr std::array stencil_weights{0.4, 0.06, 0.015, 0.0075};

inline constexpr double relaxation = 1.2;

struct Velocity {
  int x, y, z;

  [[nodiscard]] constexpr double weight() const {
    return std::array{1 / 3.0, 1 / 18.0, 1 / 36.0}[x * x + y * y + z * z];
  }
};

inline constexpr auto velocities = [] {
  std::array<Velocity, 19> all{};
  for (int code = 0, count = 0; code < 27; ++code) {
    const Velocity v{code % 3 - 1, code / 3 % 3 - 1, code / 9 - 1};
    if (v.x * v.y * v.z == 0) all[count++] = v;
  }
  return all;
}();

constexpr Index count_fields(StencilKind kind) { return kind == StencilKind::lattice ? std::ssize(velocities) : 1; }

/// The layout of an n³ cube with one layer of ghost cells. Rows start on a cache line.
struct Lattice {
  static constexpr Index line = 8;

  /// The paddings are cache lines after each row and each plane. Fields follow each other, staggered likewise.
  Lattice(Index side, Index row_padding, Index plane_padding)
      : n(side),
        row(n + line * (1 + row_padding)),
        plane(row * (n + 2) + line * plane_padding),
        field(plane * (n + 2) + line * (1 + plane_padding)) {}

  /// Each of x, y and z is from -1 to n.
  [[nodiscard]] Index at(Index x, Index y, Index z) const { return line + x + (y + 1) * row + (z + 1) * plane; }

  Index n, row, plane, field;
};

inline constexpr Index side_multiple = 32;

struct Sweep {
  /// The cache block, whose x is a multiple of 32, and y and z of the register block's.
  Index block_x, block_y, block_z;
  /// The register block: 1, 2 or 4 rows in each of 1, 2 or 4 planes. A lattice cell fills the registers by itself.
  Index rows, planes;
  /// How many cache lines ahead.
  Index prefetch;
  /// Whether stores are non-temporal.
  bool streams;
  int threads;
};

void sweep(StencilKind kind, const Lattice& lattice, const Sweep& config, const double* in, double* out);

/// The same reads and writes without arithmetic or neighbours, in `parts` interleaved streams per thread.
void copy(std::span<const double> in, double* out, Index parts, bool streams, int threads);

}  // namespace tessera::kernels
