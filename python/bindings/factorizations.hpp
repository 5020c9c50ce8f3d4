// Factorizations and determinants of arrays.
#pragma once

#include <cmath>
#include <numbers>

#include "python/bindings/checks.hpp"
#include "tiles/workspace.hpp"

namespace tessera::python {

inline double estimate_factorization_flops(const Operand& a) {
  return estimate_flops(a.rows, a.cols, std::min(a.rows, a.cols) / 3);
}

inline nb::object factor_cholesky(nb::handle source, bool lower, bool overwrite_a, bool check_finite) {
  const Operand a = make_square_matrix("a", source);
  const Uplo uplo = to_uplo(lower);
  const Batch batch{&a};
  const Operand factor = batch.get_output(a, overwrite_a);
  batch.run(a.array.type(), estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    const MatrixStack<T> factors = chunk.get_stack(factor);
    const InfoCheck check(chunk, a, true);
    if (chunk.count > 1)
      return check.run_batched([&](std::span<int> infos) { return potrf_batched<T>(uplo, a_stack, factors, infos); });
    copy_matrix(a_stack.first, factors.first, {.part = to_part(uplo), .clears_rest = true});
    check.check_info(0, potrf(uplo, factors.first).info);
  });
  return factor.array.object();
}

/// Returns the factor, whose part beyond the rank is undefined, the permutation counted from 1, and the rank.
inline nb::tuple factor_pivoted_cholesky(nb::handle source, bool lower, double tolerance, bool check_finite) {
  const Operand a = make_square_matrix("a", source);
  a.check_single();
  const Batch batch{&a};
  const Operand factor = batch.get_output(a, false);
  const Operand pivots = batch.allocate(NPY_INT, {a.rows});
  Index rank = 0;
  batch.run(a.array.type(), estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    copy_matrix(get_input(chunk, a, check_finite).first, factor.view<T>(), {to_part(to_uplo(lower)), true});
    std::ignore = pstrf(to_uplo(lower), factor.view<T>(), std::span(pivots.view<int>().data, a.rows), tolerance, rank);
  });
  return nb::make_tuple(factor.array.object(), pivots.array.object(), rank);
}

/// Copies `a` to `factors` and factors that. Returns the first info that is not zero.
template <Scalar T>
int copy_and_factor_lu(const MatrixStack<T>& a, const MatrixStack<T>& factors, std::span<int> pivots) {
  copy_stack(a, factors);
  const auto pivot_count = static_cast<std::size_t>(std::min(a.first.rows, a.first.cols));
  if (a.count > 1 && a.first.rows == a.first.cols) {
    std::vector<int> infos(a.count);
    return getrf_batched(factors, pivots, infos).info;
  }
  int first_info = 0;
  for (Index index = 0; index < a.count; ++index) {
    const int info = getrf(factors[index], pivots.subspan(index * pivot_count, pivot_count)).info;
    if (first_info == 0) first_info = info;
  }
  return first_info;
}

/// Returns the factors, the pivots counted from 0, and the first info that is not zero.
inline nb::tuple factor_lu(nb::handle source, bool overwrite_a, bool check_finite) {
  const Operand a = make_matrix("a", source);
  const Batch batch{&a};
  const Operand factors = batch.get_output(a, overwrite_a);
  const Operand pivots = batch.allocate(NPY_INT, {std::min(a.rows, a.cols)});
  int first_info = 0;
  batch.run(a.array.type(), estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const std::span rows(chunk.template get_stack<int>(pivots).first.data, chunk.count * pivots.rows);
    const int info = copy_and_factor_lu(get_input(chunk, a, check_finite), chunk.get_stack(factors), rows);
    if (first_info == 0) first_info = info;
    for (int& row : rows) --row;
  });
  return nb::make_tuple(factors.array.object(), pivots.array.object(), first_info);
}

/// Calls `body(chunk, factors, pivots)` with the LU factors of each chunk, which are temporary.
template <class Body>
void for_each_lu(const Batch& batch, const Operand& a, bool overwrite_a, bool check_finite, const Body& body) {
  const bool overwrites_a = a.can_overwrite(overwrite_a);
  const Index pivot_count = std::min(a.rows, a.cols);
  batch.run(a.array.type(), estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    const Index copy_bytes = overwrites_a ? 0 : chunk.count * a.rows * a.cols * Index{sizeof(T)};
    const Workspace memory(copy_bytes + chunk.count * pivot_count * Index{sizeof(int)});
    const Index ld = std::max<Index>(1, a.layout == Layout::column_major ? a.rows : a.cols);
    const MatrixStack<T> copies{
        {reinterpret_cast<T*>(memory.data()), a.rows, a.cols, ld, a.layout}, chunk.count, a.rows * a.cols};
    const MatrixStack<T>& factors = overwrites_a ? a_stack : copies;
    const std::span pivots(reinterpret_cast<int*>(memory.data() + copy_bytes), chunk.count * pivot_count);
    copy_and_factor_lu(a_stack, factors, pivots);
    if (!detail::is_job_cancelled()) body(chunk, factors, pivots);
  });
}

/// Returns p, L and U, where A = L[p] U.
inline nb::tuple decompose_lu(nb::handle source, bool overwrite_a, bool check_finite) {
  const Operand a = make_matrix("a", source);
  const Index order = std::min(a.rows, a.cols);
  const Batch batch{&a};
  const Operand permutation = batch.allocate(NPY_INT, {a.rows});
  const Operand l = batch.allocate(a.array.type(), {a.rows, order}, a.layout);
  const Operand u = batch.allocate(a.array.type(), {order, a.cols}, a.layout);
  for_each_lu(batch, a, overwrite_a, check_finite,
              [&]<Scalar T>(const Batch::Chunk<T>& chunk, const MatrixStack<T>& factors, std::span<int> pivots) {
                const MatrixStack<T> l_stack = chunk.get_stack(l);
                const MatrixStack<T> u_stack = chunk.get_stack(u);
                int* rows = chunk.template get_stack<int>(permutation).first.data;
                for (Index index = 0; index < chunk.count; ++index, rows += a.rows) {
                  copy_matrix(factors[index].block(0, 0, a.rows, order), l_stack[index], {Part::lower, true});
                  copy_matrix(factors[index].block(0, 0, order, a.cols), u_stack[index], {Part::upper, true});
                  std::iota(rows, rows + a.rows, 0);
                  for (Index i = order; i-- > 0;) {
                    l_stack[index](i, i) = 1;
                    std::swap(rows[i], rows[pivots[index * order + i] - 1]);
                  }
                }
              });
  return nb::make_tuple(permutation.array.object(), l.array.object(), u.array.object());
}

/// A product of pivots as mantissa 2^exponent, so that no partial product overflows.
template <Scalar T>
class PivotProduct {
 public:
  PivotProduct(const MatrixView<T>& factors, std::span<const int> pivots) {
    for (Index i = 0; i < factors.rows; ++i) {
      mantissa_ = normalize(mantissa_ * normalize(pivots[i] == i + 1 ? factors(i, i) : -factors(i, i)));
      has_zero_ |= factors(i, i) == T(0);
    }
    if (has_zero_) mantissa_ = 0;
  }

  [[nodiscard]] T get_value() const { return static_cast<T>(exponent_ == 0 ? mantissa_ : scale(mantissa_, exponent_)); }
  [[nodiscard]] T get_sign() const {
    if constexpr (!is_complex<T>) {
      if (std::isinf(mantissa_)) return mantissa_ > 0 ? T(1) : T(-1);
    }
    return has_zero_ ? T(0) : static_cast<T>(mantissa_ / std::abs(mantissa_));
  }
  [[nodiscard]] double get_log_abs() const { return std::log(std::abs(mantissa_)) + exponent_ * std::numbers::ln2; }

 private:
  using Wide = std::conditional_t<is_complex<T>, std::complex<double>, double>;

  static Wide scale(Wide value, int exponent) {
    if constexpr (is_complex<T>) {
      return {std::ldexp(value.real(), exponent), std::ldexp(value.imag(), exponent)};
    } else {
      return std::ldexp(value, exponent);
    }
  }

  /// Moves the scale of a very large or small value to `exponent_`.
  Wide normalize(Wide value) {
    constexpr double limit = 0x1p500;
    const double size = std::max(std::abs(std::real(value)), std::abs(std::imag(value)));
    if ((size < limit && size > 1 / limit) || size == 0 || !std::isfinite(size)) return value;
    const int exponent = std::ilogb(size);
    exponent_ += exponent;
    return scale(value, -exponent);
  }

  Wide mantissa_ = 1;
  int exponent_ = 0;
  bool has_zero_ = false;
};

/// Returns the determinant, or with `is_logarithmic` its sign and the logarithm of its absolute value.
inline nb::object compute_determinant(nb::handle source, bool is_logarithmic, bool overwrite_a, bool check_finite) {
  const Operand a = make_square_matrix("a", source);
  const int type = a.array.type();
  const Batch batch{&a};
  const Operand value = batch.allocate(type, {});
  const Operand logarithm =
      is_logarithmic ? batch.allocate(is_single_precision(type) ? NPY_FLOAT : NPY_DOUBLE, {}) : Operand();
  for_each_lu(batch, a, overwrite_a, check_finite,
              [&]<Scalar T>(const Batch::Chunk<T>& chunk, const MatrixStack<T>& factors, std::span<int> pivots) {
                for (Index index = 0; index < chunk.count; ++index) {
                  const PivotProduct<T> product(factors[index], pivots.subspan(index * a.rows, a.rows));
                  value.view<T>().data[chunk.first + index] = is_logarithmic ? product.get_sign() : product.get_value();
                  if (is_logarithmic) logarithm.view<RealOf<T>>().data[chunk.first + index] = product.get_log_abs();
                }
              });
  const auto to_result = [](const Operand& output) {
    output.array.object().inc_ref();
    PyObject* const result = PyArray_Return(output.array.get());  // a NumPy scalar if it has no axes
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  };
  if (is_logarithmic) return nb::make_tuple(to_result(value), to_result(logarithm));
  return to_result(value);
}

/// Returns Bunch-Kaufman's factors and pivots in LAPACK's format, with zeros in the other triangle.
inline nb::tuple factor_ldl(nb::handle source, bool lower, bool hermitian, bool overwrite_a, bool check_finite) {
  const Operand a = make_square_matrix("A", source);
  const Uplo uplo = to_uplo(lower);
  const Batch batch{&a};
  const Operand factors = batch.get_output(a, overwrite_a);
  const Operand pivots = batch.allocate(NPY_INT, {a.rows});
  batch.run(a.array.type(), estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    for (Index index = 0; index < chunk.count; ++index) {
      const MatrixView<T> factor = chunk.get_stack(factors)[index];
      const std::span rows(chunk.template get_stack<int>(pivots)[index].data, a.rows);
      copy_matrix(a_stack[index], factor, {.part = to_part(uplo), .clears_rest = true});
      std::ignore = hermitian ? hetrf(uplo, factor, rows) : sytrf(uplo, factor, rows);  // D may be singular
    }
  });
  return nb::make_tuple(factors.array.object(), pivots.array.object());
}

}  // namespace tessera::python
