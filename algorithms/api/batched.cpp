#include <tessera/batched.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/solvers/batch.hpp"

namespace tessera {
namespace {

/// `count` copies of a region that start `stride` bytes apart.
struct StackRegion {
  const char* name;
  MemoryRegion first;
  Index count = 1;
  Index stride = 0;

  bool operator==(const StackRegion& other) const { return first == other.first && stride == other.stride; }

  [[nodiscard]] bool is_empty() const { return count == 0 || first.is_empty(); }

  [[nodiscard]] MemoryRegion get_copy(Index index) const {
    MemoryRegion copy = first;
    copy.begin += index * stride;
    return copy;
  }

  [[nodiscard]] MemoryRegion get_bounds() const {
    const std::uintptr_t begin = get_copy(stride < 0 ? count - 1 : 0).begin;
    return {begin, get_copy(stride < 0 ? 0 : count - 1).get_end() - begin, 1, 0};
  }

  [[nodiscard]] bool overlaps_itself() const {
    for (Index index = 1; !is_empty() && index < count && get_copy(index).may_overlap(first); ++index) {
      if (get_copy(index).overlaps(first)) return true;
    }
    return false;
  }

  /// Interleaved stacks with different strides count as overlapping, since comparing them takes quadratic time.
  [[nodiscard]] bool overlaps(const StackRegion& other) const {
    if (is_empty() || other.is_empty() || !get_bounds().may_overlap(other.get_bounds())) return false;
    if (stride != other.stride) return true;
    for (Index distance = 1 - other.count; distance < count; ++distance) {
      if (get_copy(distance).overlaps(other.first)) return true;
    }
    return false;
  }
};

template <class T>
StackRegion get_region(const char* name, const MatrixStack<T>& stack) {
  return {name, MemoryRegion::from_view(stack.first), stack.count,
          stack.count > 1 ? stack.stride * Index{sizeof(T)} : 0};
}

template <Scalar T>
void check_stack(const FunctionName& function, const char* name, const MatrixStack<T>& stack, Index count) {
  if (stack.count < 0) reject(function, name, "'s count cannot be negative, but is ", stack.count);
  if (stack.count != count) reject(function, name, " has ", stack.count, " matrices, but A has ", count);
  count == 0 ? check_size(function, name, stack.first.rows, stack.first.cols) : check_view(function, name, stack.first);
}

/// `result_name` is null if the batch has no such stack.
template <Scalar T>
Result check_and_run(const FunctionName& function, const Batch<T>& batch, const char* result_name, bool has_pivots,
                     const Options& options) {
  const Index count = batch.a.count;
  const MatrixView<T>& a = batch.a.first;
  check_options(function, options);
  check_stack(function, "A", batch.a, count);
  if (!accepts_rectangle(batch.routine)) check_square(function, "A", a);
  if (result_name != nullptr) {
    check_stack(function, result_name, batch.result, count);
    check_same_size(function, result_name, batch.result.first, "A", a);
  }
  if (solves(batch.routine)) {
    check_stack(function, "B", batch.b, count);
    check_stack(function, "X", batch.x, count);
    check_system(function, a, batch.b.first);
    check_same_size(function, "X", batch.x.first, "B", batch.b.first);
  }
  if (std::ssize(batch.infos) < count)
    reject(function, "infos has ", batch.infos.size(), " entries, but A has ", count, " matrices");
  const Index pivots_per_matrix = has_pivots ? std::min(a.rows, a.cols) : 0;
  if (pivots_per_matrix > 0 && std::ssize(batch.pivots) / pivots_per_matrix < count)
    reject(function, "pivots has ", batch.pivots.size(), " entries, but each of ", count, " matrices needs ",
           pivots_per_matrix);

  // The first two are the inputs, and the next two their outputs.
  std::array regions{get_region("A", batch.a),
                     get_region("B", batch.b),
                     get_region(result_name, batch.result),
                     get_region("X", batch.x),
                     StackRegion{"pivots", MemoryRegion::from_array(batch.pivots.data(), count * pivots_per_matrix)},
                     StackRegion{"infos", MemoryRegion::from_array(batch.infos.data(), count)}};
  const std::array is_in_place{regions[0] == regions[2] && a.layout == batch.result.first.layout,
                               regions[1] == regions[3] && batch.b.first.layout == batch.x.first.layout};
  for (std::size_t input = 0; input < 2; ++input) {
    if (is_in_place[input]) regions[input + 2] = std::exchange(regions[input], {});
  }
  for (auto output = regions.begin() + 2; output != regions.end(); ++output) {
    if (output->overlaps_itself())
      reject(function, "the matrices of ", output->name, " overlap each other at a stride of ",
             output->stride / Index{sizeof(T)}, ", but the call writes them");
    for (auto other = regions.begin(); other != output; ++other) {
      if (output->overlaps(*other))
        reject(function, output->name, " overlaps ", other->name, " in memory, but the call writes ", output->name);
    }
  }
  return run_batch(batch, options);
}

template <class T>
MatrixStack<T> as_argument(MatrixStack<const T> stack) {
  return {tessera::as_argument(stack.first), stack.count, stack.stride};
}

}  // namespace

template <Scalar T>
Result potrf_batched(Uplo uplo, MatrixStack<T> a, std::span<int> infos, const Options& options) {
  return check_and_run<T>({"potrf_batched"}, {Routine::potrf, uplo, a, a, {}, {}, {}, infos}, "A", false, options);
}

template <Scalar T>
Result posv_batched(Uplo uplo, MatrixStack<T> a, MatrixStack<T> b, std::span<int> infos, const Options& options) {
  return check_and_run<T>({"posv_batched"}, {Routine::posv, uplo, a, a, b, b, {}, infos}, "A", false, options);
}

template <Scalar T>
Result getrf_batched(MatrixStack<T> a, std::span<int> pivots, std::span<int> infos, const Options& options) {
  return check_and_run<T>({"getrf_batched"}, {Routine::getrf, {}, a, a, {}, {}, pivots, infos}, "A", true, options);
}

template <Scalar T>
Result gesv_batched(MatrixStack<T> a, std::span<int> pivots, MatrixStack<T> b, std::span<int> infos,
                    const Options& options) {
  return check_and_run<T>({"gesv_batched"}, {Routine::gesv, {}, a, a, b, b, pivots, infos}, "A", true, options);
}

template <Scalar T>
Result invert_batched(MatrixStack<T> a, std::span<int> infos, const Options& options) {
  return check_and_run<T>({"invert_batched"}, {Routine::invert, {}, a, a, {}, {}, {}, infos}, "A", false, options);
}

template <Scalar T>
Result potrf_batched(Uplo uplo, ConstMatrixStack<T> a, MatrixStack<T> factors, std::span<int> infos,
                     const Options& options) {
  return check_and_run<T>({"potrf_batched"}, {Routine::potrf, uplo, as_argument(a), factors, {}, {}, {}, infos, true},
                          "factors", false, options);
}

template <Scalar T>
Result posv_batched(Uplo uplo, ConstMatrixStack<T> a, ConstMatrixStack<T> b, MatrixStack<T> x, std::span<int> infos,
                    const Options& options) {
  return check_and_run<T>({"posv_batched"}, {Routine::posv, uplo, as_argument(a), {}, as_argument(b), x, {}, infos},
                          nullptr, false, options);
}

template <Scalar T>
Result gesv_batched(ConstMatrixStack<T> a, ConstMatrixStack<T> b, MatrixStack<T> x, std::span<int> infos,
                    const Options& options) {
  return check_and_run<T>({"gesv_batched"}, {Routine::gesv, {}, as_argument(a), {}, as_argument(b), x, {}, infos},
                          nullptr, false, options);
}

template <Scalar T>
Result invert_batched(ConstMatrixStack<T> a, MatrixStack<T> inverses, std::span<int> infos, const Options& options) {
  return check_and_run<T>({"invert_batched"}, {Routine::invert, {}, as_argument(a), inverses, {}, {}, {}, infos},
                          "inverses", false, options);
}

#define TESSERA_INSTANTIATE(T)                                                                                     \
  template Result potrf_batched<T>(Uplo, MatrixStack<T>, std::span<int>, const Options&);                          \
  template Result posv_batched<T>(Uplo, MatrixStack<T>, MatrixStack<T>, std::span<int>, const Options&);           \
  template Result getrf_batched<T>(MatrixStack<T>, std::span<int>, std::span<int>, const Options&);                \
  template Result gesv_batched<T>(MatrixStack<T>, std::span<int>, MatrixStack<T>, std::span<int>, const Options&); \
  template Result invert_batched<T>(MatrixStack<T>, std::span<int>, const Options&);                               \
  template Result potrf_batched<T>(Uplo, ConstMatrixStack<T>, MatrixStack<T>, std::span<int>, const Options&);     \
  template Result posv_batched<T>(Uplo, ConstMatrixStack<T>, ConstMatrixStack<T>, MatrixStack<T>, std::span<int>,  \
                                  const Options&);                                                                 \
  template Result gesv_batched<T>(ConstMatrixStack<T>, ConstMatrixStack<T>, MatrixStack<T>, std::span<int>,        \
                                  const Options&);                                                                 \
  template Result invert_batched<T>(ConstMatrixStack<T>, MatrixStack<T>, std::span<int>, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
