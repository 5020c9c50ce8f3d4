// The registry of routines: what the planner, the tuner, the programs and the tests know about each.
#pragma once

#include <array>
#include <ranges>
#include <string_view>
#include <tessera/plan.hpp>

namespace tessera {

/// The kind of factors that a routine computes or uses, or else the kind of product.
enum class Family {
  cholesky,
  lu,
  symmetric,
  hermitian,
  qr,
  lq,
  pivoted_qr,
  band_lu,
  band_cholesky,
  tridiagonal,
  semidefinite,
  product,
  triangular
};

/// The formula for the default NB (see defaults.cpp).
enum class Tiling {
  wide,        ///< The critical path is short.
  narrow,      ///< LU panels or substitutions are on the critical path.
  panel,       ///< NB is the width of a panel of Bunch-Kaufman.
  product,     ///< There is no critical path, and all workers can share a single tile.
  reflectors,  ///< A tile is a whole block column of QR (see column_defaults.cpp).
  steps,       ///< Panels of width NB follow each other, and workers share the loops within each.
};

struct RoutineDescriptor {
  enum Trait : unsigned {
    // The steps of a LAPACK routine. A BLAS routine has none.
    factors = 1U << 0,
    solves = 1U << 1,
    inverts = 1U << 2,
    refines = 1U << 3,
    /// A zero on the diagonal of A is reported in `info` before anything is written.
    checks_diagonal = 1U << 4,
    // The operands. Unless these say otherwise, there is only a square A.
    rectangular_a = 1U << 5,
    triangle_a = 1U << 6,
    uses_b = 1U << 7,
    uses_c = 1U << 8,
    triangle_c = 1U << 9,
    // The backends besides the CPU's.
    gpus = 1U << 10,
    /// Every vendor must have it. So have cuSOLVER, the disk and MPI.
    all_vendors = 1U << 11,
    // The tunable parameters besides NB, IB, the workers and the scheduler.
    tunes_inversion = 1U << 12,
    /// It is a sequence of calls of other routines, and takes the plan of its factorization.
    driver = 1U << 13,
  };

  Routine routine;
  /// Without the precision's letter.
  std::string_view name;
  Family family;
  unsigned traits;
  Tiling tiling;
  /// The flops, in units of the LU factorization of A and of one multiply-add for each entry of A and column of B.
  double factorization_flops;
  double product_flops;
  /// The vendor's routine that it calls last.
  std::string_view vendor_name = name;
};

/// In the order of `Routine`.
inline constexpr auto routine_descriptors = [] {
  using enum Routine;
  using enum RoutineDescriptor::Trait;
  using enum Tiling;
  constexpr unsigned basic = gpus | all_vendors;
  constexpr unsigned solver = solves | uses_b;
  constexpr unsigned mixed = factors | solver | refines | uses_c | gpus | driver;
  constexpr unsigned inverse = inverts | checks_diagonal | gpus;
  constexpr unsigned qr = factors | rectangular_a;
  constexpr unsigned rank_update = rectangular_a | uses_c | triangle_c;
  return std::to_array<RoutineDescriptor>({
      // clang-format off
      {potrf,      "potrf",  Family::cholesky,   factors | triangle_a | basic,               wide,    0.5, 1},
      {potrs,      "potrs",  Family::cholesky,   solver | triangle_a | basic,                wide,    0,   1},
      {posv,       "posv",   Family::cholesky,   factors | solver | triangle_a | basic,      wide,    0.5, 1},
      {getrf,      "getrf",  Family::lu,         factors | rectangular_a | basic,            narrow,  1,   1},
      {getrs,      "getrs",  Family::lu,         solver | basic,                             narrow,  0,   1},
      {gesv,       "gesv",   Family::lu,         factors | solver | basic,                   narrow,  1,   1},
      {sytrf,      "sytrf",  Family::symmetric,  factors | triangle_a,                       panel,   0.5, 1},
      {sytrs,      "sytrs",  Family::symmetric,  solver | triangle_a,                        panel,   0,   1},
      {sysv,       "sysv",   Family::symmetric,  factors | solver | triangle_a,              panel,   0.5, 1},
      {hetrf,      "hetrf",  Family::hermitian,  factors | triangle_a,                       panel,   0.5, 1},
      {hetrs,      "hetrs",  Family::hermitian,  solver | triangle_a,                        panel,   0,   1},
      {hesv,       "hesv",   Family::hermitian,  factors | solver | triangle_a,              panel,   0.5, 1},
      {posv_mixed, "posv",   Family::cholesky,   mixed | triangle_a,                         wide,    0.5, 1},
      {gesv_mixed, "gesv",   Family::lu,         mixed,                                      narrow,  1,   1},
      {potri,      "potri",  Family::cholesky,   inverse | triangle_a,                       wide,    1,   1},
      {getri,      "getri",  Family::lu,         inverse,                                    wide,    2,   1},
      {invert,     "invert", Family::lu,         factors | inverts | gpus | tunes_inversion, narrow,  3,   1, "getri"},
      {gemm,       "gemm",   Family::product,    rectangular_a | uses_b | uses_c | gpus,     product, 0,   1},
      {syrk,       "syrk",   Family::product,    rank_update | gpus,                         product, 0,   0.5},
      {herk,       "herk",   Family::product,    rank_update | gpus,                         product, 0,   0.5},
      {trsm,       "trsm",   Family::triangular, triangle_a | uses_b | gpus,                 narrow,  0,   0.5},
      {trmm,       "trmm",   Family::triangular, triangle_a | uses_b | gpus,                 product, 0,   0.5},
      {symm,       "symm",   Family::product,    triangle_a | uses_b | uses_c,               product, 0,   1},
      {hemm,       "hemm",   Family::product,    triangle_a | uses_b | uses_c,               product, 0,   1},
      {syr2k,      "syr2k",  Family::product,    rank_update | uses_b,                       product, 0,   1},
      {her2k,      "her2k",  Family::product,    rank_update | uses_b,                       product, 0,   1},
      {trtri,      "trtri",  Family::triangular, inverts | checks_diagonal | triangle_a,     wide,    0.5, 1},
      {trtrs,      "trtrs",  Family::triangular, solver | checks_diagonal | triangle_a,      narrow,  0,   0.5},
      {geqrf,      "geqrf",  Family::qr,            qr | gpus,                                  reflectors, 2, 1},
      {orgqr,      "orgqr",  Family::qr,            rectangular_a,                              reflectors, 2, 1},
      {ormqr,      "ormqr",  Family::qr,            rectangular_a | uses_b,                     reflectors, 0, 1},
      {gelqf,      "gelqf",  Family::lq,            qr,                                         reflectors, 2, 1},
      {orglq,      "orglq",  Family::lq,            rectangular_a,                              reflectors, 2, 1},
      {ormlq,      "ormlq",  Family::lq,            rectangular_a | uses_b,                     reflectors, 0, 1},
      {geqrt,      "geqrt",  Family::qr,            qr | driver,                                reflectors, 2, 1},
      {gels,       "gels",   Family::qr,            qr | solver | driver,                       reflectors, 2, 1},
      {geqp3,      "geqp3",  Family::pivoted_qr,    qr,                                         steps,      2, 1},
      {gelsy,      "gelsy",  Family::pivoted_qr,    qr | solver | driver,                       steps,      2, 1},
      {gbtrf,      "gbtrf",  Family::band_lu,       factors,                                    steps,      2, 1},
      {gbtrs,      "gbtrs",  Family::band_lu,       solver,                                     steps,      0, 1},
      {gbsv,       "gbsv",   Family::band_lu,       factors | solver,                           steps,      2, 1},
      {pbtrf,      "pbtrf",  Family::band_cholesky, factors | triangle_a,                       steps,      1, 1},
      {pbtrs,      "pbtrs",  Family::band_cholesky, solver | triangle_a,                        steps,      0, 1},
      {pbsv,       "pbsv",   Family::band_cholesky, factors | solver | triangle_a,              steps,      1, 1},
      {gtsv,       "gtsv",   Family::tridiagonal,   factors | solver,                           steps,      2, 1},
      {ptsv,       "ptsv",   Family::tridiagonal,   factors | solver | triangle_a,              steps,      1, 1},
      {pstrf,      "pstrf",  Family::semidefinite,  factors | triangle_a,                       steps,      0.5, 1},
      // clang-format on
  });
}();

inline constexpr auto registered_routines = routine_descriptors | std::views::transform(&RoutineDescriptor::routine);

constexpr const RoutineDescriptor& get_descriptor(Routine routine) {
  return routine_descriptors[static_cast<std::size_t>(routine)];
}

/// Whether the routine has any of `traits`.
constexpr bool has_trait(Routine routine, unsigned traits) { return (get_descriptor(routine).traits & traits) != 0; }

constexpr bool factors(Routine routine) { return has_trait(routine, RoutineDescriptor::factors); }
constexpr bool solves(Routine routine) { return has_trait(routine, RoutineDescriptor::solves); }
constexpr bool inverts(Routine routine) { return has_trait(routine, RoutineDescriptor::inverts); }
constexpr bool is_mixed(Routine routine) { return has_trait(routine, RoutineDescriptor::refines); }
constexpr bool is_driver(Routine routine) { return has_trait(routine, RoutineDescriptor::driver); }
/// Whether it works on whole columns, and not on square tiles.
constexpr bool works_by_columns(Routine routine) { return get_descriptor(routine).tiling >= Tiling::reflectors; }
constexpr bool uses_block_reflectors(Routine routine) { return get_descriptor(routine).tiling == Tiling::reflectors; }
constexpr bool is_blas(Routine routine) {
  return !factors(routine) && !solves(routine) && !inverts(routine) && !works_by_columns(routine);
}
constexpr bool checks_diagonal(Routine routine) { return has_trait(routine, RoutineDescriptor::checks_diagonal); }
constexpr bool accepts_rectangle(Routine routine) { return has_trait(routine, RoutineDescriptor::rectangular_a); }
constexpr bool has_triangle(Routine routine) { return has_trait(routine, RoutineDescriptor::triangle_a); }
constexpr bool uses_b(Routine routine) { return has_trait(routine, RoutineDescriptor::uses_b); }
constexpr bool uses_c(Routine routine) { return has_trait(routine, RoutineDescriptor::uses_c); }
constexpr bool is_rank_update(Routine routine) { return has_trait(routine, RoutineDescriptor::triangle_c); }
constexpr bool has_gpu_backend(Routine routine) { return has_trait(routine, RoutineDescriptor::gpus); }
constexpr bool is_required_of_vendor(Routine routine) { return has_trait(routine, RoutineDescriptor::all_vendors); }
constexpr bool tunes_inversion(Routine routine) { return has_trait(routine, RoutineDescriptor::tunes_inversion); }

constexpr Family get_family(Routine routine) { return get_descriptor(routine).family; }
constexpr bool uses_cholesky(Routine routine) { return get_family(routine) == Family::cholesky; }
constexpr bool uses_lu(Routine routine) { return get_family(routine) == Family::lu; }
constexpr bool uses_bunch_kaufman(Routine routine) { return get_descriptor(routine).tiling == Tiling::panel; }
constexpr bool uses_qr(Routine routine) {
  return get_family(routine) >= Family::qr && get_family(routine) <= Family::pivoted_qr;
}
constexpr bool uses_band(Routine routine) {
  return get_family(routine) == Family::band_lu || get_family(routine) == Family::band_cholesky;
}
/// Of a dense LU or Bunch-Kaufman.
constexpr bool uses_pivots(Routine routine) { return uses_lu(routine) || uses_bunch_kaufman(routine); }
constexpr bool factors_by_lu(Routine routine) { return factors(routine) && uses_lu(routine); }
/// Whether A holds the output of a factorization.
constexpr bool reads_factors(Routine routine) { return get_family(routine) < Family::product && !factors(routine); }
constexpr bool only_multiplies(Routine routine) { return get_descriptor(routine).tiling == Tiling::product; }
constexpr bool only_solves(Routine routine) {
  return !factors(routine) && !inverts(routine) && !only_multiplies(routine) && !works_by_columns(routine);
}
/// Whether it multiplies A by a B that is not its output.
constexpr bool has_two_factors(Routine routine) { return is_blas(routine) && uses_b(routine) && uses_c(routine); }
constexpr bool is_general_product(Routine routine) {
  return has_two_factors(routine) && !has_triangle(routine) && !is_rank_update(routine);
}

constexpr bool factors_and_solves(Routine routine) { return factors(routine) && solves(routine); }
/// Whether it factors and does nothing else.
constexpr bool is_factorization(Routine routine) { return factors(routine) && !solves(routine) && !inverts(routine); }
constexpr bool is_general_factorization(Routine routine) { return factors(routine) && accepts_rectangle(routine); }
/// Cholesky and LU, which have a graph model and run on disk.
constexpr bool is_modelled_factorization(Routine routine) {
  return is_factorization(routine) && is_required_of_vendor(routine);
}
constexpr bool supports_mpi(Routine routine) {
  return (is_required_of_vendor(routine) && factors(routine)) || is_general_product(routine);
}

/// The routine that applies the factors of `factorization`.
constexpr Routine get_solver(Routine factorization) {
  constexpr std::array by_family{Routine::potrs, Routine::getrs, Routine::sytrs, Routine::hetrs};
  return by_family[static_cast<std::size_t>(get_family(factorization))];
}

/// The factorization that a routine computes or uses, or the routine itself if there is none.
constexpr Routine get_factorization(Routine routine) {
  constexpr std::array by_family{Routine::potrf, Routine::getrf, Routine::sytrf, Routine::hetrf, Routine::geqrf,
                                 Routine::gelqf, Routine::geqp3, Routine::gbtrf, Routine::pbtrf};
  return get_family(routine) < Family::tridiagonal ? by_family[static_cast<std::size_t>(get_family(routine))] : routine;
}

}  // namespace tessera
