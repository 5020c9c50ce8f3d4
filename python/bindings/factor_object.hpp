// The factor objects of every kind and dtype, behind one class.
#pragma once

#include <tessera/factorizations.hpp>
#include <variant>

#include "python/bindings/factorizations.hpp"
#include "python/bindings/object_access.hpp"

namespace tessera::python {

/// python/tessera/_factor_objects.py calls only the members that a kind has.
class FactorObject {
 public:
  FactorObject(std::string_view kind, nb::handle source, bool lower, bool hermitian) {
    const Operand a = make_square_matrix("a", source);
    a.check_single();
    type_ = a.array.type();
    const Symmetry symmetry = hermitian ? Symmetry::hermitian : Symmetry::symmetric;
    Batch{&a}.run(type_, estimate_factorization_flops(a), [&]<Scalar T>(const Batch::Chunk<T>&) {
      const MatrixView<const T> view = a.view<T>();
      if (kind == "Cholesky") {
        factors_ = std::make_shared<Cholesky<T>>(view, to_uplo(lower));
      } else if (kind == "LU") {
        factors_ = std::make_shared<LU<T>>(view);
      } else {
        factors_ = std::make_shared<LDLT<T>>(view, to_uplo(lower), symmetry);
      }
    });
    is_lu_ = kind == "LU";
    is_cholesky_ = kind == "Cholesky";
  }

  [[nodiscard]] nb::object get_dtype() const { return to_dtype(type_); }

  Index get_order() {
    Index order = 0;
    read(0, [&](const auto& factors) { order = factors.order(); });
    return order;
  }

  int get_info() {
    int info = 0;
    read(0, [&](const auto& factors) { info = factors.result().info; });
    return info;
  }

  nb::object copy_factors() {
    const Usage usage(users_, false);
    const Index n = get_order();
    const Operand result = Batch{}.allocate(type_, {n, n});
    read(estimate_flops(n, n, 0), [&]<Scalar T>(const Factorization<T>& factors) {
      copy_matrix(as_argument(factors.factors()), result.view<T>());
    });
    return result.array.object();
  }

  nb::object copy_pivots() {
    const Usage usage(users_, false);
    const Operand result = Batch{}.allocate(NPY_INT, {get_order()});
    read(0, [&]<Scalar T>(const Factorization<T>& factors) {
      std::ranges::copy(is_lu_ ? downcast<LU>(factors).pivots() : downcast<LDLT>(factors).pivots(),
                        result.view<int>().data);
    });
    return result.array.object();
  }

  void refactor(nb::handle source) {
    const Operand a = convert_matrix("a", source, type_);
    a.check_square();
    write(estimate_factorization_flops(a),
          [&]<Scalar T>(Factorization<T>& factors) { factors.refactor(MatrixView<const T>(a.view<T>())); });
  }

  /// Returns LAPACK's info.
  int append(nb::handle source) {
    const Operand rows = convert_matrix("rows", source, type_);
    int info = 0;
    write(estimate_flops(rows.cols, rows.cols, rows.rows), [&]<Scalar T>(Factorization<T>& factors) {
      info = static_cast<Cholesky<T>&>(factors).append(MatrixView<const T>(rows.view<T>())).info;
    });
    return info;
  }

  /// A += X Xᴴ or A -= X Xᴴ. Returns false if the result would not be positive definite.
  bool update(nb::handle source, bool subtracts) {
    const Operand x = convert_matrix("x", source, type_);
    bool is_definite = true;
    write(2 * estimate_flops(x.rows, x.rows, x.cols), [&]<Scalar T>(Factorization<T>& factors) {
      const MatrixView<const T> vectors = x.view<T>();
      if (!subtracts) return static_cast<Cholesky<T>&>(factors).update(vectors);
      is_definite = static_cast<Cholesky<T>&>(factors).downdate(vectors).info == 0;
    });
    return is_definite;
  }

  void remove(Index index) {
    const Index n = get_order();
    write(estimate_flops(n, n, 2),
          [&]<Scalar T>(Factorization<T>& factors) { static_cast<Cholesky<T>&>(factors).remove(index); });
  }

  /// `operation` is "solve", "apply_l" or "apply_l_inverse".
  nb::object apply(std::string_view operation, nb::handle source, int transpose_index, bool overwrite_b) {
    const Usage usage(users_, false);
    const Operand b = make_right_hand_side(check_dtype("b", source, type_), type_, get_order());
    b.check_single();
    const Operand x = Batch{}.get_output(b, overwrite_b);
    const auto transpose = static_cast<Transpose>(transpose_index);
    read(estimate_flops(b.rows, b.rows, b.cols), [&]<Scalar T>(const Factorization<T>& factors) {
      copy_matrix(b.view<T>(), x.view<T>());
      if (operation == "solve") return factors.solve(x.view<T>(), transpose);
      if (operation == "apply_l") return downcast<Cholesky>(factors).apply_l(x.view<T>(), transpose);
      downcast<Cholesky>(factors).apply_l_inverse(x.view<T>(), transpose);
    });
    return x.array.object();
  }

  nb::object invert() {
    const Usage usage(users_, false);
    const Index n = get_order();
    const Operand result = Batch{}.allocate(type_, {n, n});
    read(estimate_flops(n, n, n),
         [&]<Scalar T>(const Factorization<T>& factors) { factors.inverse(result.view<T>()); });
    return result.array.object();
  }

  double estimate_rcond() {
    constexpr Index solve_count = 10;
    const Index n = get_order();
    double rcond = 0;
    read(estimate_flops(n, n, solve_count), [&](const auto& factors) { rcond = factors.rcond(); });
    return rcond;
  }

  /// Returns the sign and the logarithm of the absolute value.
  nb::tuple compute_log_determinant() {
    LogDeterminant<std::complex<double>> result;
    read(0, [&]<Scalar T>(const Factorization<T>& factors) {
      const LogDeterminant<T> determinant = is_cholesky_
                                                ? LogDeterminant<T>{downcast<Cholesky>(factors).log_determinant()}
                                            : is_lu_ ? downcast<LU>(factors).log_determinant()
                                                     : downcast<LDLT>(factors).log_determinant();
      result = {determinant.log_abs, determinant.sign};
    });
    if (PyTypeNum_ISCOMPLEX(type_)) return nb::make_tuple(result.sign, result.log_abs);
    return nb::make_tuple(result.sign.real(), result.log_abs);
  }

  nb::tuple compute_inertia(double tolerance) {
    Inertia inertia;
    read(0, [&](const auto& factors) { inertia = downcast<LDLT>(factors).inertia(tolerance); });
    return nb::make_tuple(inertia.positive, inertia.negative, inertia.zero);
  }

 private:
  template <template <Scalar> class Kind, Scalar T>
  static const Kind<T>& downcast(const Factorization<T>& factors) {
    return static_cast<const Kind<T>&>(factors);
  }

  template <class Body>
  void access(bool is_writer, double flops, const Body& body) {
    const Usage usage(users_, is_writer);
    run_interruptibly(flops,
                      [&] { with_scalar_type(type_, [&]<Scalar T>(T) { body(*std::get<Pointer<T>>(factors_)); }); });
  }

  void read(double flops, const auto& body) { access(false, flops, body); }
  void write(double flops, const auto& body) { access(true, flops, body); }

  /// Unlike a `unique_ptr`, it destroys the derived class.
  template <Scalar T>
  using Pointer = std::shared_ptr<Factorization<T>>;

  std::variant<Pointer<float>, Pointer<double>, Pointer<std::complex<float>>, Pointer<std::complex<double>>> factors_;
  int type_ = NPY_DOUBLE;
  bool is_cholesky_ = false;
  bool is_lu_ = false;
  UserCounts users_;
};

}  // namespace tessera::python
