// Broadcasting over the leading axes of operands.
#pragma once

#include <initializer_list>
#include <tessera/batched.hpp>
#include <tessera/resources.hpp>

#include "python/bindings/interruptible.hpp"
#include "python/bindings/operand.hpp"

namespace tessera::python {

/// Matrices are indexed in C order over the broadcast shape.
class Batch {
 public:
  Batch(std::initializer_list<const Operand*> inputs) {
    for (const Operand* const input : inputs) {
      if (!broadcast_shape(input->batch_shape)) {
        const Operand& first = **inputs.begin();
        throw std::invalid_argument(format_text("{} with shape {} cannot be broadcast with {} with shape {}",
                                                input->name, input->array.format_shape(), first.name,
                                                first.array.format_shape()));
      }
    }
    for (const npy_intp extent : shape_) count_ *= extent;
    for (auto extent = shape_.rbegin(); extent != shape_.rend() && count_ > 0; ++extent) {
      const auto has_uniform_stride = [&](const Operand* input) {
        return get_offset(*input, stack_length_) == stack_length_ * get_offset(*input, 1);
      };
      if (*extent > 1 && !std::ranges::all_of(inputs, has_uniform_stride)) break;
      stack_length_ *= *extent;
    }
  }

  [[nodiscard]] bool is_stack() const { return !shape_.empty(); }

  /// A stack is always in C order.
  [[nodiscard]] Operand allocate(int type, std::initializer_list<npy_intp> core_shape,
                                 Layout layout = Layout::row_major) const {
    const int core_rank = static_cast<int>(core_shape.size());
    if (!is_stack()) return {"", Array::allocate(type, core_shape, layout), type, core_rank};
    std::vector<npy_intp> shape = shape_;
    shape.insert(shape.end(), core_shape);
    return {"", Array::allocate(type, shape), type, core_rank};
  }

  /// An output with the matrix size and the dtype of `input`. It is `input` itself if that may be overwritten.
  [[nodiscard]] Operand get_output(const Operand& input, bool may_overwrite) const {
    if (!is_stack() && input.can_overwrite(may_overwrite)) return input;
    const int type = input.array.type();
    return input.core_rank == 1 ? allocate(type, {input.rows}) : allocate(type, {input.rows, input.cols}, input.layout);
  }

  /// Consecutive matrices that are equally spaced in every operand.
  template <Scalar T>
  struct Chunk {
    const Batch& batch;
    Index first;
    Index count;

    template <class Entry = T>
    [[nodiscard]] MatrixStack<Entry> get_stack(const Operand& operand) const {
      MatrixView<Entry> view = operand.view<Entry>();
      const Index offset = batch.get_offset(operand, first);
      view.data += offset;
      if (count == 1) return {view, 1};
      return {view, count, batch.get_offset(operand, first + 1) - offset};
    }
  };

  /// Calls `body` with each chunk, as `run_interruptibly` does.
  template <class Body>
  void run(int type, double flops_per_matrix, const Body& body) const {
    const double flops = flops_per_matrix * (PyTypeNum_ISCOMPLEX(type) ? 4 : 1);
    const Index chunk_length = get_chunk_length(flops);
    run_interruptibly(flops * static_cast<double>(count_), [&] {
      for (Index first = 0; first < count_ && !detail::is_job_cancelled();) {
        const Index count = std::min(chunk_length, stack_length_ - first % stack_length_);
        with_scalar_type(type, [&]<Scalar T>(T) { body(Chunk<T>{*this, first, count}); });
        first += count;
      }
    });
  }

  /// Such as "a" or "the matrix at index [2, 0]".
  [[nodiscard]] std::string describe_matrix(const Operand& operand, Index index) const {
    if (!is_stack()) return operand.name;
    std::vector<npy_intp> indices(shape_.size());
    for (std::size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis]) indices[axis] = index % shape_[axis];
    return "the matrix at index [" + join_extents(indices) + "]";
  }

 private:
  bool broadcast_shape(Extents other) {
    if (other.size() > shape_.size()) shape_.insert(shape_.begin(), other.size() - shape_.size(), 1);
    for (auto extent = shape_.end() - std::ssize(other); const npy_intp other_extent : other) {
      if (*extent == 1) *extent = other_extent;
      if (*extent++ != other_extent && other_extent != 1) return false;
    }
    return true;
  }

  /// In entries.
  [[nodiscard]] Index get_offset(const Operand& operand, Index index) const {
    Index offset = 0;
    auto extent = shape_.rbegin();
    for (auto stride = operand.batch_strides.rbegin(); stride != operand.batch_strides.rend(); ++stride, ++extent) {
      offset += index % *extent * *stride;
      index /= *extent;
    }
    return offset;
  }

  /// Milliseconds of work for every worker, which bounds the workspace and the delay of a cancellation.
  [[nodiscard]] Index get_chunk_length(double flops) const {
    constexpr double flops_per_worker = 2e8;
    if (count_ == 1 || flops * static_cast<double>(count_) <= flops_per_worker) return count_;
    return get_max_workers() * static_cast<Index>(std::ceil(flops_per_worker / flops));
  }

  std::vector<npy_intp> shape_;
  Index count_ = 1;
  /// The product of the last axes over which every input has one stride.
  Index stack_length_ = 1;
};

/// For `factor` multiply-adds on each entry of a `rows` x `cols` matrix. Moving an entry takes as long as some flops.
inline double estimate_flops(Index rows, Index cols, Index factor) {
  constexpr double flops_per_move = 32;
  return static_cast<double>(rows * cols + 1) * (2 * static_cast<double>(factor) + flops_per_move);
}

}  // namespace tessera::python
