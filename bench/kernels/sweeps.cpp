// Highway includes this file once for each instruction set.
#include "bench/kernels/sweeps.hpp"

#include "tiles/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels/sweeps.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#define TESSERA_UNROLL _Pragma("GCC unroll 19")

HWY_BEFORE_NAMESPACE();
namespace tessera::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<double> d;
using Vector = hn::Vec<decltype(d)>;
constexpr Index lanes = hn::MaxLanes(d);

HWY_INLINE void store(Vector value, double* address, bool streams) {
  streams ? Stream(value, d, address) : Store(value, d, address);
}

HWY_INLINE void prefetch(const Sweep& config, const double* address) {
  hwy::Prefetch(address + config.prefetch * Lattice::line);
}

/// What the cells at some x add to the results there, and to those on either side.
struct Parts {
  Vector own;
  Vector sideways;
};

/// The compiler shares the loads and the sums over z among the rows of a register block.
template <bool HasCorners>
HWY_INLINE Parts compute_parts(const Lattice& lattice, const double* cell) {
  const auto over_z = [&](const double* at)
                          HWY_ATTR { return Add(Load(d, at - lattice.plane), Load(d, at + lattice.plane)); };
  const auto weight = [](int neighbour_class) HWY_ATTR { return Set(d, stencil_weights[neighbour_class]); };
  const Vector centre = Load(d, cell);
  const Vector faces = Add(over_z(cell), Add(Load(d, cell - lattice.row), Load(d, cell + lattice.row)));
  const Parts parts{MulAdd(weight(1), faces, Mul(weight(0), centre)), Mul(weight(1), centre)};
  if constexpr (!HasCorners) return parts;
  const Vector edges = Add(over_z(cell - lattice.row), over_z(cell + lattice.row));
  return {MulAdd(weight(2), edges, parts.own), MulAdd(weight(3), edges, MulAdd(weight(2), faces, parts.sideways))};
}

/// Marches along x. The neighbours in x come from registers, since a load across two cache lines costs several.
template <bool HasCorners, bool Streams, int Rows, int Planes>
HWY_FLATTEN void apply_stencil(const Lattice lattice, const Sweep config, Index length, const double* in, double* out) {
  constexpr int count = Rows * Planes;
  const auto offset = [&](int i) { return i % Rows * lattice.row + i / Rows * lattice.plane; };
  const auto make_rotation = [](int by) HWY_ATTR {
    constexpr hn::RebindToSigned<decltype(d)> indices;
    return IndicesFromVec(d, And(Iota(indices, by), Set(indices, lanes - 1)));
  };
  Vector before[count];
  Parts here[count];
  Parts next[count];
  TESSERA_UNROLL for (int i = 0; i < count; ++i) {
    before[i] = compute_parts<HasCorners>(lattice, in + offset(i) - lanes).sideways;
    here[i] = compute_parts<HasCorners>(lattice, in + offset(i));
  }
  for (Index x = 0; x < length; x += lanes) {
    TESSERA_UNROLL for (int i = 0; i < count; ++i) next[i] =
        compute_parts<HasCorners>(lattice, in + offset(i) + x + lanes);
    TESSERA_UNROLL for (int i = 0; i < count; ++i) {
      prefetch(config, in + offset(i) + x + lattice.plane + lattice.row);
      const Vector left =
          TableLookupLanes(IfThenElse(FirstN(d, lanes - 1), here[i].sideways, before[i]), make_rotation(-1));
      const Vector right =
          TableLookupLanes(IfThenElse(FirstN(d, 1), next[i].sideways, here[i].sideways), make_rotation(1));
      store(Add(here[i].own, Add(left, right)), out + offset(i) + x, Streams);
      before[i] = here[i].sideways;
      here[i] = next[i];
    }
  }
}

/// sum + sign value, where the sign is known when this is compiled.
HWY_INLINE Vector add_signed(int sign, Vector value, Vector sum) {
  return sign == 0 ? sum : sign > 0 ? Add(sum, value) : Sub(sum, value);
}

HWY_INLINE void collide(const Lattice& lattice, const Sweep& config, const double* in, double* out) {
  const Vector zero = Set(d, -0.0);  // which the compiler may drop from a sum
  Vector populations[velocities.size()];
  Vector density = zero, ux = zero, uy = zero, uz = zero;
  TESSERA_UNROLL for (Index i = 0; i < std::ssize(velocities); ++i) {
    const Velocity v = velocities[i];
    const double* const source = in + i * lattice.field - v.x - v.y * lattice.row - v.z * lattice.plane;
    prefetch(config, source);
    const Vector population = populations[i] = LoadU(d, source);
    density = Add(density, population);
    ux = add_signed(v.x, population, ux);
    uy = add_signed(v.y, population, uy);
    uz = add_signed(v.z, population, uz);
  }
  const Vector inverse = Div(Set(d, 1), density);
  ux = Mul(ux, inverse), uy = Mul(uy, inverse), uz = Mul(uz, inverse);
  const Vector base = NegMulAdd(Set(d, 1.5), MulAdd(ux, ux, MulAdd(uy, uy, Mul(uz, uz))), Set(d, 1));
  TESSERA_UNROLL for (Index i = 0; i < std::ssize(velocities); ++i) {
    const Velocity v = velocities[i];
    const Vector along = add_signed(v.x, ux, add_signed(v.y, uy, add_signed(v.z, uz, zero)));
    const Vector shape = MulAdd(along, MulAdd(Set(d, 4.5), along, Set(d, 3)), base);
    store(MulAdd(Mul(Set(d, relaxation * v.weight()), density), shape, Mul(Set(d, 1 - relaxation), populations[i])),
          out + i * lattice.field, config.streams);
  }
}

void apply_collisions(const Lattice lattice, const Sweep config, Index length, const double* in, double* out) {
  for (Index x = 0; x < length; x += lanes) collide(lattice, config, in + x, out + x);
}

/// By the halves of the rows and of the planes, which are 0, 1 and 2.
template <bool HasCorners, bool Streams, int... Codes>
constexpr auto make_stencil_table(std::integer_sequence<int, Codes...> /*codes*/) {
  return std::array{apply_stencil<HasCorners, Streams, 1 << Codes / 3, 1 << Codes % 3>...};
}

template <bool HasCorners>
auto select_stencil(const Sweep& config) {
  constexpr auto codes = std::make_integer_sequence<int, 9>();
  return (config.streams ? make_stencil_table<HasCorners, true>(codes)
                         : make_stencil_table<HasCorners, false>(codes))[config.rows / 2 * 3 + config.planes / 2];
}

}  // namespace

void sweep_block(StencilKind kind, const Lattice& lattice, const Sweep& config, const std::array<Index, 3>& corner,
                 const double* in, double* out) {
  const auto apply = kind == StencilKind::lattice       ? apply_collisions
                     : kind == StencilKind::seven_point ? select_stencil<false>(config)
                                                        : select_stencil<true>(config);
  const auto [x, first_y, first_z] = corner;
  for (Index z = first_z; z < std::min(lattice.n, first_z + config.block_z); z += config.planes) {
    for (Index y = first_y; y < std::min(lattice.n, first_y + config.block_y); y += config.rows)
      apply(lattice, config, std::min(config.block_x, lattice.n - x), in + lattice.at(x, y, z),
            out + lattice.at(x, y, z));
  }
  hwy::FlushStream();
}

void copy_parts(const double* in, double* out, Index part_size, Index parts, bool streams) {
  for (Index first = 0; first < part_size; first += Lattice::line) {
    for (Index start = first; start < parts * part_size; start += part_size) {
      for (Index i = start; i < start + Lattice::line; i += lanes) store(Load(d, in + i), out + i, streams);
    }
  }
  hwy::FlushStream();
}

}  // namespace tessera::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::kernels {

HWY_EXPORT(sweep_block);
HWY_EXPORT(copy_parts);

void sweep(StencilKind kind, const Lattice& lattice, const Sweep& config, const double* in, double* out) {
  const auto run = HWY_DYNAMIC_DISPATCH(sweep_block);
#pragma omp parallel for collapse(3) schedule(static) num_threads(config.threads)
  for (Index z = 0; z < lattice.n; z += config.block_z) {
    for (Index y = 0; y < lattice.n; y += config.block_y) {
      for (Index x = 0; x < lattice.n; x += config.block_x) run(kind, lattice, config, {x, y, z}, in, out);
    }
  }
}

void copy(std::span<const double> in, double* out, Index parts, bool streams, int threads) {
  const auto run = HWY_DYNAMIC_DISPATCH(copy_parts);
  const Index part_size =
      ((std::ssize(in) / threads / parts / Lattice::line - 1) | 1) * Lattice::line;  // off a power of two
#pragma omp parallel for num_threads(threads)
  for (Index thread = 0; thread < threads; ++thread)
    run(in.data() + thread * parts * part_size, out + thread * parts * part_size, part_size, parts, streams);
}

}  // namespace tessera::kernels
#endif
