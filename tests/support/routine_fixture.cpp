#include "tests/support/routine_fixture.hpp"

// clang-format off
#include "tiles/cpu/targets.hpp"
// clang-format on

#include <sstream>

#include "algorithms/accuracy/residual.hpp"
#include "algorithms/accuracy/test_matrix.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "tests/support/device_copy.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tiles/cpu/kernels.hpp"

namespace tessera::test {
namespace {

std::ostream& operator<<(std::ostream& stream, const Storage& storage) {
  return stream << (storage.layout == Layout::row_major ? "row-major" : "column-major") << " padded by "
                << storage.padding;
}

Part get_part(const Case& setup) { return has_triangle(setup.routine) ? to_part(setup.uplo) : Part::all; }

template <Scalar T>
Matrix<T> make_b(const Case& setup, const MatrixView<T>& a) {
  const auto [rows, cols] =
      Shape{setup.routine, precision_letter<T>, a.rows, a.cols, setup.right_hand_sides}.get_b_size();
  return make_random_matrix<T>(rows, cols, setup.seed + 1);
}

template <Scalar T>
Matrix<T> make_c(const Case& setup, Index rows) {
  const Index cols = is_rank_update(setup.routine) ? rows : setup.right_hand_sides;
  return make_random_matrix<T>(rows, uses_c(setup.routine) ? cols : 0, setup.seed + 2);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Case& setup) {
  return stream << get_descriptor(setup.routine).name << ' ' << setup.rows << " x " << setup.cols << ", nrhs "
                << setup.right_hand_sides << ", uplo "
                << "LU"[static_cast<int>(setup.uplo)] << ", trans "
                << "NTC"[static_cast<int>(setup.transpose)] << ", A " << setup.a << ", B " << setup.b << ", seed "
                << setup.seed;
}

std::string describe(const Options& options) {
  std::ostringstream text;
  text << to_string(options.backend) << ", nb " << options.nb << ", ib " << options.ib << ", workers "
       << options.workers;
  return text.str();
}

Case make_random_case(Routine routine, Index order, std::mt19937_64& random) {
  const auto draw = [&](Index limit) { return static_cast<Index>(random() % limit); };
  const auto draw_storage = [&] {
    return Storage{draw(4) == 0 ? Layout::row_major : Layout::column_major, draw(2) * draw(20), draw(4) == 0};
  };
  Case setup{.routine = routine, .rows = order, .a = draw_storage(), .b = draw_storage(), .seed = random()};
  if (accepts_rectangle(routine) && draw(3) > 0) (draw(2) == 0 ? setup.rows : setup.cols) = 1 + draw(2 * order + 9);
  setup.right_hand_sides = 1 + draw(draw(3) > 0 ? 9 : 60);
  setup.uplo = static_cast<Uplo>(draw(2));
  if (routine == Routine::getrs) setup.transpose = static_cast<Transpose>(draw(3));
  return setup;
}

std::vector<Options> list_backend_options(Index nb) {
  if (!get_gpu_mode().empty()) return {{.nb = nb, .workers = 2}};
  return {{},
          {.backend = Backend::serial, .nb = nb},
          {.backend = Backend::tiled, .nb = nb, .workers = 3},
          {.backend = Backend::vendor}};
}

void for_each_instruction_set(const std::function<void(const char*)>& body) {
  struct InstructionSetGuard {
    ~InstructionSetGuard() { cpu::select_instruction_set(); }
  } const guard;
  std::string_view previous;
  for (auto set = static_cast<int>(cpu::detect_instruction_set()); set > 0; --set) {
    cpu::selected_instruction_set = static_cast<cpu::InstructionSet>(set);
    if (std::exchange(previous, cpu::get_instruction_set_name()) == cpu::get_instruction_set_name())
      return;  // the build has no lower one
    body(previous.data());
    if (!get_gpu_mode().empty()) return;
  }
}

template <Scalar T>
RoutineFixture<T>::RoutineFixture(const Case& setup)
    : RoutineFixture(setup, make_test_matrix<T>(setup.routine, setup.rows, setup.cols, setup.seed)) {}

template <Scalar T>
RoutineFixture<T>::RoutineFixture(const Case& setup, const MatrixView<T>& a)
    : part_(get_part(setup)),
      original_a_(Matrix<T>(a)),
      original_b_(make_b(setup, a)),
      a_(a, part_, setup.a),
      b_(original_b_, Part::all, setup.b),
      c_(make_c<T>(setup, a.rows), is_rank_update(setup.routine) ? to_part(setup.uplo) : Part::all, setup.b),
      pivots_(std::min(a.rows, a.cols) + 1),
      problem_{setup.routine, a_, b_, std::span(pivots_).first(pivots_.size() - 1), setup.uplo, setup.transpose} {
  problem_.c = c_;
  if (!reads_factors(setup.routine)) return;
  Problem<T> factorization = problem_;
  factorization.routine = get_factorization(setup.routine);
  factorization.b = {};
  std::ignore = dispatch(factorization, {.backend = Backend::serial});
  if (!inverts(setup.routine)) a_.make_read_only();
}

template <Scalar T>
Result RoutineFixture<T>::run(const Options& options) const {
  const Options effective_options = apply_gpu_mode(options, problem_.shape());
  if (get_gpu_mode() == "device" && is_required_of_vendor(problem_.routine))
    return run_on_device_copies(effective_options);
  return get_gpu_mode() == "failures" ? run_with_injected_failure(effective_options) : call(effective_options);
}

/// device.hpp has no result for a pivot that it rejects, so that case is repeated on the host's matrices.
template <Scalar T>
Result RoutineFixture<T>::run_on_device_copies(const Options& options) const {
  for (Index i = 0; !factors(problem_.routine) && i < a_.rows; ++i) {
    if (!is_in_safe_range(magnitude(a_(i, i)))) return call(options);
  }
  const Result result = run_on_device(problem_, options);
  if (result.info == 0 && result.plan.shares.uses_gpus()) return result;
  const Result host_result = call(options);
  if (host_result.info != 0 && result.info > host_result.info)
    throw std::logic_error("the device accepted pivot " + std::to_string(host_result.info) +
                           ", which the host rejects");
  if (result.info != 0 && host_result.plan.note.empty())
    throw std::logic_error("the device rejected pivot " + std::to_string(result.info) + " of a regular matrix");
  return host_result;
}

/// One call into CUDA fails.
template <Scalar T>
Result RoutineFixture<T>::run_with_injected_failure(const Options& options) const {
  static std::mt19937_64 random(1);
  emulator::Control& control = *emulator_control();
  // No failure is injected into the first call, since a failure to list the devices would be permanent.
  if (control.routines[0] > 0) control.failing_call = control.calls + 1 + random() % (Index{32} << random() % 6);
  return call(options);
}

template <Scalar T>
Result RoutineFixture<T>::call(const Options& options) const {
  const auto& [routine, a, b, pivots, uplo, transpose] =
      std::tie(problem_.routine, problem_.a, problem_.b, problem_.pivots, problem_.uplo, problem_.transpose);
  switch (routine) {
    case Routine::potrf:
      return potrf(uplo, a, options);
    case Routine::potrs:
      return potrs(uplo, a, b, options);
    case Routine::posv:
      return posv(uplo, a, b, options);
    case Routine::getrf:
      return getrf(a, pivots, options);
    case Routine::getrs:
      return getrs(transpose, a, pivots, b, options);
    case Routine::sytrf:
      return sytrf(uplo, a, pivots, options);
    case Routine::sytrs:
      return sytrs(uplo, a, pivots, b, options);
    case Routine::sysv:
      return sysv(uplo, a, pivots, b, options);
    case Routine::hetrf:
      return hetrf(uplo, a, pivots, options);
    case Routine::hetrs:
      return hetrs(uplo, a, pivots, b, options);
    case Routine::hesv:
      return hesv(uplo, a, pivots, b, options);
    case Routine::potri:
      return potri(uplo, a, options);
    case Routine::getri:
      return getri(a, pivots, options);
    case Routine::invert:
      return invert(a, options);
    case Routine::gesv:
      return gesv(a, pivots, b, options);
    default:
      return dispatch(problem_, options);
  }
}

template <Scalar T>
double RoutineFixture<T>::compute_residual() const {
  const double tolerance = (10 + std::sqrt(std::min(a_.rows, a_.cols))) * std::numeric_limits<RealOf<T>>::epsilon();
  return tessera::compute_residual(problem_, original_a_, original_b_) / tolerance;
}

template <Scalar T>
bool RoutineFixture<T>::is_padding_intact() const {
  return a_.is_padding_intact() && b_.is_padding_intact() && c_.is_padding_intact() && pivots_.back() == 0;
}

template <Scalar T>
bool RoutineFixture<T>::is_b_unmodified() const {
  return are_bitwise_identical<T>(b_, original_b_, Part::all);
}

template <Scalar T>
bool RoutineFixture<T>::are_pivots_in_range() const {
  for (Index i = 0; i < std::ssize(problem_.pivots); ++i) {
    if (pivots_[i] <= i || pivots_[i] > a_.rows) return false;
  }
  return true;
}

template <Scalar T>
bool RoutineFixture<T>::is_bitwise_identical_to(const RoutineFixture& other) const {
  return are_bitwise_identical<T>(a_, other.a_, part_) && are_bitwise_identical<T>(b_, other.b_, Part::all) &&
         are_bitwise_identical<T>(c_, other.c_,
                                  is_rank_update(problem_.routine) ? to_part(problem_.uplo) : Part::all) &&
         pivots_ == other.pivots_;
}

template <Scalar T>
std::string RoutineFixture<T>::find_error(const Options& options) const {
  const auto [info, plan, iterations, cancelled] = run(options);
  const bool may_fall_back = get_gpu_mode().empty() || get_gpu_mode() == "failures" ||
                             (get_gpu_mode() == "cusolver" && !is_required_of_vendor(problem_.routine));
  if (!may_fall_back && (!plan.shares.uses_gpus() || plan.note.starts_with("the CPU")))
    return "it did not run on a GPU: " + std::string(plan.note);
  if (info != 0) return "info is " + std::to_string(info);
  if (!is_padding_intact()) return "it wrote outside the matrices";
  const double error = compute_residual();
  if (!(error < 1)) return "the residual is " + std::to_string(error) + " times what is allowed";
  if (!uses_lu(problem_.routine) || inverts(problem_.routine) || is_mixed(problem_.routine)) return "";
  // Partial pivoting bounds the multipliers: by 1, or by the square root of 2 as LAPACK measures complex entries.
  for (Index col = 0; col < a_.cols; ++col) {
    for (Index row = col + 1; row < a_.rows; ++row) {
      if (std::abs(a_(row, col)) > (is_complex<T> ? 1.4143 : 1.000001)) return "a pivot was not the largest entry";
    }
  }
  return "";
}

#define TESSERA_INSTANTIATE(T) template class RoutineFixture<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::test
