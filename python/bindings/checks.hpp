// The checks before and after a routine that runs on a chunk of a batch.
#pragma once

#include "python/bindings/batch.hpp"
#include "python/bindings/matrix_passes.hpp"

namespace tessera::python {

constexpr Uplo to_uplo(bool lower) { return lower ? Uplo::lower : Uplo::upper; }

/// The chunk's matrices of an input.
template <Scalar T>
MatrixStack<T> get_input(const Batch::Chunk<T>& chunk, const Operand& operand, bool check_finite) {
  const MatrixStack<T> stack = chunk.get_stack(operand);
  if (check_finite) check_finite_entries(operand.name, stack);
  return stack;
}

/// Throws for the first matrix of a chunk whose `info` is not zero.
class InfoCheck {
 public:
  template <Scalar T>
  InfoCheck(const Batch::Chunk<T>& chunk, const Operand& a, bool is_cholesky)
      : batch_(chunk.batch), first_(chunk.first), count_(chunk.count), a_(a), is_cholesky_(is_cholesky) {}

  void check_info(Index index, int info) const {
    if (info == 0 || detail::is_job_cancelled()) return;
    const std::string matrix = batch_.describe_matrix(a_, first_ + index);
    throw LinAlgError(is_cholesky_ ? format_text("Matrix is not positive definite: the leading minor of order {} of {} "
                                                 "is not positive",
                                                 info, matrix)
                                   : format_text("Singular matrix: pivot {} of {} is zero", info, matrix));
  }

  /// `routine` takes the span of infos.
  template <class Routine>
  void run_batched(const Routine& routine) const {
    std::vector<int> infos(count_);
    if (routine(std::span(infos)).info == 0) return;
    for (Index index = 0; index < count_; ++index) check_info(index, infos[index]);
  }

 private:
  const Batch& batch_;
  Index first_;
  Index count_;
  const Operand& a_;
  bool is_cholesky_;
};

}  // namespace tessera::python
