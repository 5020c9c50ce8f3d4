#pragma once

#include "algorithms/routines/trsm.hpp"

namespace tessera {

/// `Trsm` with an alpha of 1, after a check of the diagonal.
template <Scalar T>
struct Trtrs : Trsm<T> {
  static constexpr Routine routine = Routine::trtrs;

  static Trtrs from_problem(const Problem<T>& problem) {
    return {{{problem.uplo, problem.transpose, problem.unit, 1, problem.a, problem.b}}};
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(this->uplo, this->transpose, this->unit ? 'U' : 'N', this->b.rows, this->b.cols, this->a,
                               this->b);
  }
};

}  // namespace tessera
