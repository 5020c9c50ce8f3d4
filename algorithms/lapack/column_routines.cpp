#include "algorithms/lapack/column_routines.hpp"

#include <tessera/band.hpp>
#include <tessera/qr.hpp>

#include "algorithms/lapack/fortran_arguments.hpp"

namespace tessera::fortran {
namespace {

/// Returns the info of `call(options)`, which writes nothing if it throws.
int call_or_decline(const auto& call) {
  for (const Options& options : {Options{}, Options{.backend = Backend::serial, .nb = 8}}) {
    try {
      return call(options).info;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it retries with less workspace
    }
  }
  return declined_info;
}

/// For a routine whose workspace, at `position`, needs `min_length` entries. Tessera uses none of it, but the host's
/// routine does if this declines.
template <Scalar T>
int call_with_workspace(int invalid_info, T* work, int lwork, int position, Index min_length, const auto& call) {
  min_length = std::max<Index>(1, min_length);
  if (invalid_info != 0) return invalid_info;
  if (lwork != -1 && lwork < min_length) return -position;
  const int info = lwork == -1 ? 0 : call_or_decline(call);
  auto length = static_cast<RealOf<T>>(min_length);
  if (static_cast<Index>(length) < min_length) length = std::nextafter(length, 2 * length);
  if (info != declined_info) work[0] = length;
  return info;
}

template <class T>
std::span<T> make_span(T* data, Index count) {
  return {data, static_cast<std::size_t>(std::max<Index>(0, count))};
}

template <Scalar T>
struct ColumnRoutines {
  using Real = RealOf<T>;

  static bool is_adjoint_or_none(const char* letter) {
    return is_letter(letter, 'N') || is_letter(letter, is_complex<T> ? 'C' : 'T');
  }

  template <bool IsQr>
  static int factor(int m, int n, T* a, int lda, T* tau, T* work, int lwork) {
    const int info = find_invalid_argument({{1, m >= 0}, {2, n >= 0}, {4, is_valid_ld(lda, m)}});
    return call_with_workspace(info, work, lwork, 7,
                               std::min(m, n) == 0 ? 1
                               : IsQr              ? n
                                                   : m,
                               [&](const Options& options) {
                                 return (IsQr ? geqrf<T> : gelqf<T>)({a, m, n, lda}, make_span(tau, std::min(m, n)),
                                                                     options);
                               });
  }

  template <bool IsQr>
  static int form_q(int m, int n, int k, T* a, int lda, T* tau, T* work, int lwork) {
    const int count = IsQr ? n : m;
    const int info = find_invalid_argument(
        {{1, m >= 0}, {2, IsQr ? n >= 0 && n <= m : n >= m}, {3, k >= 0 && k <= count}, {5, is_valid_ld(lda, m)}});
    return call_with_workspace(info, work, lwork, 8, count, [&](const Options& options) {
      return (IsQr ? orgqr<T> : orglq<T>)({a, m, n, lda}, make_span(tau, k), options);
    });
  }

  template <bool IsQr>
  static int apply_q(const char* side, const char* trans, int m, int n, int k, T* a, int lda, T* tau, T* c, int ldc,
                     T* work, int lwork) {
    const bool is_left = is_letter(side, 'L');
    const int order = is_left ? m : n;
    const int info = find_invalid_argument({{1, is_left || is_letter(side, 'R')},
                                            {2, is_adjoint_or_none(trans)},
                                            {3, m >= 0},
                                            {4, n >= 0},
                                            {5, k >= 0 && k <= order},
                                            {7, is_valid_ld(lda, IsQr ? order : k)},
                                            {10, is_valid_ld(ldc, m)}});
    return call_with_workspace(info, work, lwork, 12, is_left ? n : m, [&](const Options& options) {
      return (IsQr ? ormqr<T> : ormlq<T>)(is_left ? Side::left : Side::right, parse_transpose(trans),
                                          {a, IsQr ? order : k, IsQr ? k : order, lda}, make_span(tau, k),
                                          {c, m, n, ldc}, options);
    });
  }

  static int run_geqrt(int m, int n, int nb, T* a, int lda, T* t, int ldt, T* /*work*/) {
    const int count = std::min(m, n);
    if (const int info = find_invalid_argument({{1, m >= 0},
                                                {2, n >= 0},
                                                {3, nb >= 1 && (nb <= count || count == 0)},
                                                {5, is_valid_ld(lda, m)},
                                                {7, ldt >= nb}}))
      return info;
    return call_or_decline(
        [&](const Options& options) { return geqrt<T>({a, m, n, lda}, {t, nb, count, ldt}, options); });
  }

  static int run_gels(const char* trans, int m, int n, int nrhs, T* a, int lda, T* b, int ldb, T* work, int lwork) {
    const int info = find_invalid_argument({{1, is_adjoint_or_none(trans)},
                                            {2, m >= 0},
                                            {3, n >= 0},
                                            {4, nrhs >= 0},
                                            {6, is_valid_ld(lda, m)},
                                            {8, is_valid_ld(ldb, std::max(m, n))}});
    const Index count = std::min(m, n);
    return call_with_workspace(
        info, work, lwork, 10, count + std::max<Index>(count, nrhs), [&](const Options& options) {
          return gels<T>(parse_transpose(trans), {a, m, n, lda}, {b, std::max(m, n), nrhs, ldb}, options);
        });
  }

  // The complex forms of these two have a further workspace, which is last.

  static int run_geqp3(int m, int n, T* a, int lda, int* pivots, T* tau, T* work, int lwork) {
    const int info = find_invalid_argument({{1, m >= 0}, {2, n >= 0}, {4, is_valid_ld(lda, m)}});
    return call_with_workspace(info, work, lwork, 8, std::min(m, n) == 0 ? 1 : Index{n} * (is_complex<T> ? 1 : 3) + 1,
                               [&](const Options& options) {
                                 return geqp3<T>({a, m, n, lda}, make_span(pivots, n), make_span(tau, std::min(m, n)),
                                                 options);
                               });
  }

  static int run_gelsy(int m, int n, int nrhs, T* a, int lda, T* b, int ldb, int* pivots, Real rcond, int* rank,
                       T* work, int lwork) {
    const int info = find_invalid_argument(
        {{1, m >= 0}, {2, n >= 0}, {3, nrhs >= 0}, {5, is_valid_ld(lda, m)}, {7, is_valid_ld(ldb, std::max(m, n))}});
    const Index count = std::min(m, n);
    const bool is_empty = count == 0 || nrhs == 0;
    const Index min_length = is_empty && !is_complex<T> ? 1 : count + std::max({2 * count, Index{n} + 1, count + nrhs});
    const int result = call_with_workspace(info, work, lwork, 12, min_length, [&](const Options& options) {
      Index found_rank = 0;
      const Result outcome = is_empty ? Result{}
                                      : gelsy<T>({a, m, n, lda}, {b, std::max(m, n), nrhs, ldb}, make_span(pivots, n),
                                                 rcond, found_rank, options);
      *rank = static_cast<int>(found_rank);
      return outcome;
    });
    // LAPACK's own call of geqp3 needs more than its minimum.
    if (result == 0 && lwork == -1)
      call_with_workspace(0, work, -1, 12, min_length + 3 * Index{n}, [](const Options&) { return Result{}; });
    return result;
  }

  static MatrixView<T> view_lu_storage(T* ab, int n, int kl, int ku, int ldab) {
    return {ab, 2 * Index{kl} + ku + 1, n, ldab};
  }
  static bool holds_fill_in(int ldab, int kl, int ku) { return ldab >= 2 * Index{kl} + ku + 1; }

  static int run_gbtrf(int m, int n, int kl, int ku, T* ab, int ldab, int* pivots) {
    if (const int info = find_invalid_argument(
            {{1, m >= 0}, {2, n >= 0}, {3, kl >= 0}, {4, ku >= 0}, {6, holds_fill_in(ldab, kl, ku)}}))
      return info;
    return call_or_decline([&](const Options& options) {
      return gbtrf<T>(m, {kl, ku}, view_lu_storage(ab, n, kl, ku, ldab), make_span(pivots, std::min(m, n)), options);
    });
  }

  static int run_gbtrs(const char* trans, int n, int kl, int ku, int nrhs, T* ab, int ldab, int* pivots, T* b,
                       int ldb) {
    if (const int info = find_invalid_argument({{1, is_transpose(trans)},
                                                {2, n >= 0},
                                                {3, kl >= 0},
                                                {4, ku >= 0},
                                                {5, nrhs >= 0},
                                                {7, holds_fill_in(ldab, kl, ku)},
                                                {10, is_valid_ld(ldb, n)}}))
      return info;
    if (nrhs == 0) return 0;
    // LAPACK reads neither the last pivot nor any without subdiagonals, and the host's routine then takes the call.
    for (int i = 0; kl > 0 && i + 1 < n; ++i) {
      if (pivots[i] < 1 || pivots[i] > n) return -8;
    }
    return call_or_decline([&](const Options& options) {
      return gbtrs<T>(parse_transpose(trans), {kl, ku}, view_lu_storage(ab, n, kl, ku, ldab), make_span(pivots, n),
                      {b, n, nrhs, ldb}, options);
    });
  }

  static int run_gbsv(int n, int kl, int ku, int nrhs, T* ab, int ldab, int* pivots, T* b, int ldb) {
    if (const int info = find_invalid_argument({{1, n >= 0},
                                                {2, kl >= 0},
                                                {3, ku >= 0},
                                                {4, nrhs >= 0},
                                                {6, holds_fill_in(ldab, kl, ku)},
                                                {9, is_valid_ld(ldb, n)}}))
      return info;
    return call_or_decline([&](const Options& options) {
      return gbsv<T>({kl, ku}, view_lu_storage(ab, n, kl, ku, ldab), make_span(pivots, n), {b, n, nrhs, ldb}, options);
    });
  }

  static int run_pbtrf(const char* uplo, int n, int kd, T* ab, int ldab) {
    if (const int info = find_invalid_argument({{1, is_uplo(uplo)}, {2, n >= 0}, {3, kd >= 0}, {5, ldab > kd}}))
      return info;
    return call_or_decline(
        [&](const Options& options) { return pbtrf<T>(parse_uplo(uplo), {ab, kd + 1, n, ldab}, options); });
  }

  template <bool Factors>
  static int solve_hermitian_band(const char* uplo, int n, int kd, int nrhs, T* ab, int ldab, T* b, int ldb) {
    if (const int info = find_invalid_argument(
            {{1, is_uplo(uplo)}, {2, n >= 0}, {3, kd >= 0}, {4, nrhs >= 0}, {6, ldab > kd}, {8, is_valid_ld(ldb, n)}}))
      return info;
    const MatrixView<T> storage{ab, kd + 1, n, ldab};
    return call_or_decline([&](const Options& options) {
      return Factors ? pbsv<T>(parse_uplo(uplo), storage, {b, n, nrhs, ldb}, options)
                     : pbtrs<T>(parse_uplo(uplo), storage, {b, n, nrhs, ldb}, options);
    });
  }

  static int run_gtsv(int n, int nrhs, T* subdiagonal, T* diagonal, T* superdiagonal, T* b, int ldb) {
    if (const int info = find_invalid_argument({{1, n >= 0}, {2, nrhs >= 0}, {7, is_valid_ld(ldb, n)}})) return info;
    return call_or_decline([&](const Options& options) {
      return gtsv<T>(make_span(subdiagonal, n - 1), make_span(diagonal, n), make_span(superdiagonal, n - 1),
                     {b, n, nrhs, ldb}, options);
    });
  }

  static int run_ptsv(int n, int nrhs, Real* diagonal, T* subdiagonal, T* b, int ldb) {
    if (const int info = find_invalid_argument({{1, n >= 0}, {2, nrhs >= 0}, {6, is_valid_ld(ldb, n)}})) return info;
    return call_or_decline([&](const Options& options) {
      return ptsv<T>(make_span(diagonal, n), make_span(subdiagonal, n - 1), {b, n, nrhs, ldb}, options);
    });
  }

  static int run_pstrf(const char* uplo, int n, T* a, int lda, int* pivots, int* rank, Real tolerance) {
    if (const int info = find_invalid_argument({{1, is_uplo(uplo)}, {2, n >= 0}, {4, is_valid_ld(lda, n)}}))
      return info;
    if (n == 0) return 0;
    return call_or_decline([&](const Options& options) {
      Index found_rank = 0;
      const Result result =
          pstrf<T>(parse_uplo(uplo), {a, n, n, lda}, make_span(pivots, n), tolerance, found_rank, options);
      *rank = static_cast<int>(found_rank);
      return result;
    });
  }

  static FortranRoutine* select_routine(Routine routine) {
    switch (routine) {
        // clang-format off
      case Routine::geqrf: return call_by_address<factor<true>>;
      case Routine::gelqf: return call_by_address<factor<false>>;
      case Routine::orgqr: return call_by_address<form_q<true>>;
      case Routine::orglq: return call_by_address<form_q<false>>;
      case Routine::ormqr: return call_by_address<apply_q<true>>;
      case Routine::ormlq: return call_by_address<apply_q<false>>;
      case Routine::pbtrs: return call_by_address<solve_hermitian_band<false>>;
      case Routine::pbsv:  return call_by_address<solve_hermitian_band<true>>;
      case Routine::geqrt: return call_by_address<run_geqrt>;
      case Routine::gels:  return call_by_address<run_gels>;
      case Routine::geqp3: return call_by_address<run_geqp3>;
      case Routine::gelsy: return call_by_address<run_gelsy>;
      case Routine::gbtrf: return call_by_address<run_gbtrf>;
      case Routine::gbtrs: return call_by_address<run_gbtrs>;
      case Routine::gbsv:  return call_by_address<run_gbsv>;
      case Routine::pbtrf: return call_by_address<run_pbtrf>;
      case Routine::gtsv:  return call_by_address<run_gtsv>;
      case Routine::ptsv:  return call_by_address<run_ptsv>;
      case Routine::pstrf: return call_by_address<run_pstrf>;
      default:             return nullptr;
        // clang-format on
    }
  }
};

}  // namespace

FortranRoutine* find_column_routine(std::string_view name) {
  FortranRoutine* found = nullptr;
  if (!name.ends_with('_')) return nullptr;
  name.remove_suffix(1);
  // Without a string, since memory may be exhausted.
  for (const RoutineDescriptor& descriptor : routine_descriptors) {
    const std::size_t skipped = descriptor.name.starts_with("or") ? 2 : 0;
    if (name.size() == descriptor.name.size() + 1 && name.ends_with(descriptor.name.substr(skipped)))
      with_scalar(name[0], [&]<Scalar T>(T) { found = ColumnRoutines<T>::select_routine(descriptor.routine); });
  }
  return found;
}

}  // namespace tessera::fortran
