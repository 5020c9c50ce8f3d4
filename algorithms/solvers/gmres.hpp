// Flexible GMRES, preconditioned from the right and without restarts. Its columns iterate together, so that they share
// each pass over the matrix.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "tiles/scalar.hpp"

namespace tessera {

template <Scalar T>
double compute_euclidean_norm(std::span<const T> vector) {
  return std::sqrt(std::transform_reduce(vector.begin(), vector.end(), 0.0, std::plus{},
                                         [](T entry) { return squared_modulus(entry); }));
}

/// The Krylov space of one right-hand side, and its least-squares problem. For doubles or complex doubles.
template <Scalar T>
class KrylovSpace {
 public:
  KrylovSpace(std::span<const T> b, double tolerance) : projected_b_{compute_euclidean_norm(b)} {
    max_residual_ = tolerance * std::abs(projected_b_[0]);
    append_basis_vector(b, std::abs(projected_b_[0]));
  }

  [[nodiscard]] bool has_converged() const { return std::abs(projected_b_.back()) <= max_residual_; }
  [[nodiscard]] bool is_finite() const { return std::isfinite(std::abs(projected_b_.back())); }
  [[nodiscard]] std::span<const T> get_last_basis_vector() const { return basis_.back(); }

  /// `direction` is the preconditioned last basis vector. `product`, which is overwritten, is A times that.
  void extend(std::span<const T> direction, std::span<T> product) {
    directions_.emplace_back(direction.begin(), direction.end());
    std::vector<T>& column = triangle_.emplace_back();
    for (const std::vector<T>& vector : basis_) {  // modified Gram-Schmidt
      const T weight =
          column.emplace_back(std::transform_reduce(vector.begin(), vector.end(), product.begin(), T(0), std::plus{},
                                                    [](T v, T w) { return times(conjugate(v), w); }));
      add_multiple(-weight, vector, product);
    }
    const double norm = compute_euclidean_norm<T>(product);
    append_basis_vector(product, norm);
    for (std::size_t i = 0; i < rotations_.size(); ++i) rotations_[i].apply(column[i], column[i + 1]);
    const double diagonal = std::hypot(std::abs(column.back()), norm);
    rotations_.push_back({column.back() / diagonal, norm / diagonal});
    column.back() = diagonal;
    projected_b_.emplace_back();
    rotations_.back().apply(projected_b_[column.size() - 1], projected_b_.back());
  }

  /// The vector of the space with the smallest residual.
  void compute_solution(std::span<T> x) const {
    std::ranges::fill(x, T(0));
    std::vector<T> weights = projected_b_;
    for (std::size_t col = triangle_.size(); col-- > 0;) {
      const T weight = weights[col] / triangle_[col][col];
      add_multiple(-weight, triangle_[col], weights);
      add_multiple(weight, directions_[col], x);
    }
  }

 private:
  struct Rotation {
    T cosine;
    double sine;

    void apply(T& upper, T& lower) const {
      const T new_upper = conjugate(cosine) * upper + sine * lower;
      lower = cosine * lower - sine * upper;
      upper = new_upper;
    }
  };

  static void add_multiple(T weight, std::span<const T> vector, std::span<T> sum) {
    for (std::size_t i = 0; i < vector.size(); ++i) sum[i] += times(weight, vector[i]);
  }

  void append_basis_vector(std::span<const T> vector, double norm) {
    for (T& entry : basis_.emplace_back(vector.begin(), vector.end())) entry *= norm > 0 ? 1 / norm : 0;
  }

  std::vector<std::vector<T>> basis_;
  std::vector<std::vector<T>> directions_;
  /// The columns of the Hessenberg matrix, after the rotations.
  std::vector<std::vector<T>> triangle_;
  std::vector<Rotation> rotations_;
  std::vector<T> projected_b_;
  double max_residual_ = 0;
};

/// Replaces the column-major B by an X with ‖b − A x‖₂ ≤ tolerance ‖b‖₂. `apply(v, z, w)` sets Z = M⁻¹ V and W = A Z.
/// Returns false, with B unchanged, if `max_iterations` are too few or a value is not finite.
template <Scalar T>
bool solve_by_gmres(const MatrixView<T>& b, double tolerance, int max_iterations, const auto& apply) {
  const Index n = b.rows;
  const auto get_column = [n](const MatrixView<T>& matrix, Index col) { return std::span(&matrix(0, col), n); };
  std::vector<KrylovSpace<T>> spaces;
  spaces.reserve(b.cols);
  for (Index col = 0; col < b.cols; ++col) spaces.emplace_back(get_column(b, col), tolerance);
  std::vector<T> memory(3 * n * b.cols);
  for (int iteration = 0;; ++iteration) {
    std::vector<KrylovSpace<T>*> unconverged;
    for (KrylovSpace<T>& space : spaces) {
      if (!space.is_finite()) return false;
      if (!space.has_converged()) unconverged.push_back(&space);
    }
    const Index count = std::ssize(unconverged);
    if (count == 0) break;
    if (iteration == max_iterations) return false;
    const MatrixView<T> v{memory.data(), n, count};
    const MatrixView<T> z{v.data + n * count, n, count};
    const MatrixView<T> w{z.data + n * count, n, count};
    for (Index col = 0; col < count; ++col) std::ranges::copy(unconverged[col]->get_last_basis_vector(), &v(0, col));
    apply(v, z, w);
    for (Index col = 0; col < count; ++col) unconverged[col]->extend(get_column(z, col), get_column(w, col));
  }
  for (Index col = 0; col < b.cols; ++col) spaces[col].compute_solution(get_column(b, col));
  return true;
}

}  // namespace tessera
