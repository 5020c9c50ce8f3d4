#include <tessera/mpi.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/memory_region.hpp"
#include "algorithms/dispatch/mpi_resources.hpp"
#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/local_backup.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "dag/mpi_executor.hpp"

namespace tessera::mpi {
namespace {

template <Scalar T>
class CollectiveCall {
 public:
  /// The problem lacks its matrices. B and C may be null.
  CollectiveCall(const Problem<T>& problem, const Options& options, const Matrix<T>& a, const Matrix<T>* b = nullptr,
                 const Matrix<T>* c = nullptr)
      : communicator_(get_checked_communicator(a.communicator())),
        problem_(problem),
        options_(options),
        matrices_{&a, b, c} {
    for (std::size_t i = 0; i < matrices_.size(); ++i) {
      if (matrices_[i] == nullptr) continue;
      const MatrixView<T> local = matrices_[i]->local();
      storages_[i].emplace(matrices_[i]->get_distribution(), dag::Buffer{local.data, local.rows, local.cols, local.ld});
      *get_matrices(problem_)[i] = {*storages_[i], matrices_[i]->rows(), matrices_[i]->cols()};
    }
  }

  Result run() {
    const auto validate_collectively = [this](const auto& validate) {
      run_collectively(communicator_, [&] {
        validate();
        std::string signature = check_distribution();
        merged_.resize(1 + (factors_by_lu(problem_.routine) ? std::min(problem_.a.rows, problem_.a.cols) : 0));
        return signature;
      });
    };
    return run_dispatch_sequence(
        Call(problem_), options_, [this] { return plan_and_execute(); }, validate_collectively,
        get_rank(communicator_) == 0 && !is_on_one_rank());
  }

 private:
  /// A factorization and its solve are one graph, so that all memory is allocated before the first write.
  Result plan_and_execute() {
    Problem<T> problem = problem_;
    if (factors_by_lu(problem.routine)) problem.pivots = std::span(merged_).subspan(1);

    Result result = is_on_one_rank() ? run_on_owner(problem) : run_on_all(problem);
    merged_[0] = result.info;
    TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, merged_.data(), static_cast<int>(merged_.size()), MPI_INT, MPI_MAX,
                communicator_);
    result.info = merged_[0];
    std::copy(merged_.begin() + 1, merged_.end(), problem_.pivots.begin());
    return result;
  }

  static std::array<dag::MatrixRef<T>*, 3> get_matrices(Problem<T>& problem) {
    return {&problem.a, &problem.b, &problem.c};
  }

  /// Returns all that the ranks must have in common.
  [[nodiscard]] std::string check_distribution() const {
    const Shape shape = problem_.shape();
    Call(problem_).validate_pivots();
    std::string signature = shape.name() + " " + "LU"[static_cast<int>(problem_.uplo)] +
                            "NTC"[static_cast<int>(problem_.transpose)] + "NTC"[static_cast<int>(problem_.transpose_b)];
    for (const Matrix<T>* const matrix : matrices_) {
      if (matrix == nullptr) continue;
      if (matrix->communicator() != communicator_) reject(shape, "the matrices have different communicators");
      if (matrix->grid().nb != nb())
        reject(shape, "the matrices need one NB, but have ", nb(), " and ", matrix->grid().nb);
      signature += " on " + describe(*matrix);
    }
    if (std::ranges::count(matrices_, &get_output()) > 1) reject(shape, "the result is also an input");
    check_local_overlap();
    // These decide which tasks there are.
    if (is_blas(shape.routine)) signature += problem_.alpha == T(0) ? " with alpha 0" : "";
    if (is_blas(shape.routine)) signature += problem_.beta == T(1) ? " with beta 1" : "";
    return signature;
  }

  /// Different matrices may wrap one array.
  void check_local_overlap() const {
    const auto pivots = MemoryRegion::from_array(
        problem_.pivots.data(), std::min({std::ssize(problem_.pivots), problem_.a.rows, problem_.a.cols}));
    const auto output = MemoryRegion::from_view(get_output().local());
    for (const Matrix<T>* const matrix : matrices_) {
      if (matrix == nullptr) continue;
      const auto local = MemoryRegion::from_view(matrix->local());
      if (matrix != &get_output() && local.overlaps(output))
        reject(problem_.shape(), "the local array of the result overlaps that of an input");
      if ((factors(problem_.routine) || matrix == &get_output()) && local.overlaps(pivots))
        reject(problem_.shape(), "pivots overlaps the local array of a matrix");
    }
  }

  [[nodiscard]] Index nb() const { return matrices_[0]->grid().nb; }
  [[nodiscard]] const Matrix<T>& get_output() const {
    return *matrices_[matrices_[2] != nullptr ? 2 : matrices_[1] != nullptr ? 1 : 0];
  }

  [[nodiscard]] bool is_on_one_rank() const {
    return std::ranges::all_of(matrices_, [&](const Matrix<T>* matrix) {
      return matrix == nullptr || (matrix->grid().rows * matrix->grid().cols == 1 &&
                                   matrix->grid().rank_at(0, 0) == matrices_[0]->grid().rank_at(0, 0));
    });
  }

  /// As any call in one process, by its own profile and with its GPUs.
  Result run_on_owner(Problem<T> problem) {
    Result result;
    Options options = options_;
    if (options.workers == 0) options.workers = count_rank_cores(communicator_);
    run_collectively(communicator_, [&] {
      if (matrices_[0]->get_distribution().own_row() < 0) return "";
      for (std::size_t i = 0; i < matrices_.size(); ++i) {
        if (get_matrices(problem)[i]->storage != nullptr) *get_matrices(problem)[i] = matrices_[i]->local();
      }
      result = dispatch(problem, options);
      return "";
    });
    return result;
  }

  Result run_on_all(const Problem<T>& problem) {
    const dag::BlockCyclicDistribution& distribution =
        (is_blas(problem.routine) ? get_output() : *matrices_[0]).get_distribution();
    const Grid& grid = distribution.grid();
    Result result;
    run_collectively(communicator_, [&] {
      result.plan =
          select_rank_plan(communicator_, problem.shape(), options_, grid.rows * grid.cols, PlanUsage::execution);
    });
    assign_gpus(communicator_, options_, result.plan);
    result.plan.nb = nb();
    const Call call(problem);
    if (call.is_empty()) return result;
    int max_workers = result.plan.workers;
    TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, &max_workers, 1, MPI_INT, MPI_MAX, communicator_);
    const auto body = [&](dag::Executor& executor) { result.info = run_graph(executor, call, result.plan); };
    const auto run_on_each_rank = [this](const std::function<void()>& step) { run_collectively(communicator_, step); };
    const auto run_by_plan = [&] {
      return dag::run_on_cluster(compute_mpi_resources(problem, result.plan, distribution, max_workers),
                                 {communicator_, std::cref(body), std::cref(run_on_each_rank)});
    };
    const auto disable_gpus = [&](std::string_view reason) {
      if (result.plan.shares.uses_gpus())
        std::tie(result.plan.shares, result.plan.note) = std::pair(DeviceWeights{}, reason);
    };

    LocalBackup<T> backup;
    const bool writes_two_matrices = factors(problem.routine) && solves(problem.routine);
    if (is_true_on_any_rank(communicator_, result.plan.shares.uses_gpus()) &&
        !backup.save(communicator_,
                     {get_output().local(), writes_two_matrices ? matrices_[0]->local() : MatrixView<T>{}}))
      disable_gpus("a rank has no host memory for a backup of its tiles");
    const auto [gpu_error, has_corrupted_tiles] = run_by_plan();
    if (!gpu_error.empty()) disable_gpus(gpu_error);
    if (is_true_on_any_rank(communicator_, has_corrupted_tiles)) {
      disable_gpus("the call was repeated on the cores, since another rank's GPU failed");
      backup.restore();
      std::ranges::fill(merged_, 0);
      run_by_plan();
    }
    return result;
  }

  MPI_Comm communicator_;
  Problem<T> problem_;
  const Options& options_;
  std::array<const Matrix<T>*, 3> matrices_;
  std::array<std::optional<dag::DistributedStorage>, 3> storages_;
  /// `info`, and then LU's pivots. Each rank gets only some, and the rest stay zero until they are merged.
  std::vector<int> merged_;
};

}  // namespace

template <Scalar T>
Result potrf(Uplo uplo, Matrix<T>& a, const Options& options) {
  return CollectiveCall<T>({.routine = Routine::potrf, .uplo = uplo}, options, a).run();
}

template <Scalar T>
Result potrs(Uplo uplo, const Matrix<T>& factor, Matrix<T>& b, const Options& options) {
  return CollectiveCall<T>({.routine = Routine::potrs, .uplo = uplo}, options, factor, &b).run();
}

template <Scalar T>
Result posv(Uplo uplo, Matrix<T>& a, Matrix<T>& b, const Options& options) {
  return CollectiveCall<T>({.routine = Routine::posv, .uplo = uplo}, options, a, &b).run();
}

template <Scalar T>
Result getrf(Matrix<T>& a, std::span<int> pivots, const Options& options) {
  return CollectiveCall<T>({.routine = Routine::getrf, .pivots = pivots}, options, a).run();
}

template <Scalar T>
Result getrs(Transpose transpose, const Matrix<T>& factors, std::span<const int> pivots, Matrix<T>& b,
             const Options& options) {
  return CollectiveCall<T>({.routine = Routine::getrs, .pivots = as_argument(pivots), .transpose = transpose}, options,
                           factors, &b)
      .run();
}

template <Scalar T>
Result gesv(Matrix<T>& a, std::span<int> pivots, Matrix<T>& b, const Options& options) {
  return CollectiveCall<T>({.routine = Routine::gesv, .pivots = pivots}, options, a, &b).run();
}

template <Scalar T>
Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, const Matrix<T>& a, const Matrix<T>& b,
            std::type_identity_t<T> beta, Matrix<T>& c, const Options& options) {
  return CollectiveCall<T>(
             {.routine = Routine::gemm, .transpose = op_a, .transpose_b = op_b, .alpha = alpha, .beta = beta}, options,
             a, &b, &c)
      .run();
}

#define TESSERA_INSTANTIATE(T)                                                                             \
  template Result potrf<T>(Uplo, Matrix<T>&, const Options&);                                              \
  template Result potrs<T>(Uplo, const Matrix<T>&, Matrix<T>&, const Options&);                            \
  template Result posv<T>(Uplo, Matrix<T>&, Matrix<T>&, const Options&);                                   \
  template Result getrf<T>(Matrix<T>&, std::span<int>, const Options&);                                    \
  template Result getrs<T>(Transpose, const Matrix<T>&, std::span<const int>, Matrix<T>&, const Options&); \
  template Result gesv<T>(Matrix<T>&, std::span<int>, Matrix<T>&, const Options&);                         \
  template Result gemm<T>(Transpose, Transpose, T, const Matrix<T>&, const Matrix<T>&, T, Matrix<T>&, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::mpi
