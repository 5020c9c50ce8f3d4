/// \file
/// How a call runs: what the caller may request, and what was chosen.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <tessera/device_weights.hpp>
#include <tessera/matrix_view.hpp>
#include <tessera/register_block.hpp>

namespace tessera {

enum class Routine {
  // clang-format off
  potrf, potrs, posv,
  getrf, getrs, gesv,
  sytrf, sytrs, sysv,
  hetrf, hetrs, hesv,
  posv_mixed, gesv_mixed,
  potri, getri, invert,
  gemm, syrk, herk, trsm, trmm,
  symm, hemm,
  syr2k, her2k,
  trtri,
  trtrs,
  geqrf, orgqr, ormqr,
  gelqf, orglq, ormlq,
  geqrt, gels,
  geqp3, gelsy,
  gbtrf, gbtrs, gbsv,
  pbtrf, pbtrs, pbsv,
  gtsv, ptsv,
  pstrf,
  // clang-format on
};

enum class Backend {
  automatic,  ///< Whichever of the others is expected to be fastest.
  tiled,      ///< A task graph on several cores, and on GPUs.
  serial,     ///< The same kernels, with bitwise-identical results, on the calling thread.
  vendor,     ///< A vendor's LAPACK: OpenBLAS, unless the options or the profile name another.
};

/// How the tiled backend's workers choose among ready tasks. Panels always go first.
enum class Scheduler {
  automatic,
  locality,  ///< Each worker prefers its own tile columns, which are in its cache.
  priority,  ///< One queue for all, in the algorithm's order.
  /// No queue, and no StarPU task: tiles are distributed cyclically. It is fastest for small graphs. On one GPU it
  /// is a fixed sequence of wide operations. Several GPUs, ranks and disks use `locality` instead.
  static_cyclic,
};

/// How `invert` works.
enum class Inversion {
  automatic,
  lu,  ///< `getrf` and then `getri`.
  gauss_jordan,
};

/// What `solve` may assume of A. Of a symmetric, Hermitian or positive definite A it reads only the lower triangle.
enum class Structure {
  automatic,  ///< It examines A.
  general,
  symmetric,
  hermitian,
  positive_definite,  ///< And Hermitian. If it is not definite, `Solution::fallback` reports that.
  lower_triangular,
  upper_triangular,
};

inline constexpr int max_streams = 4;

/// The origin of a plan.
enum class PlanSource {
  defaults,     ///< Tessera, from the size and the machine.
  profile,      ///< The tuner, through its profile.
  environment,  ///< A `TESSERA_*` variable set some of it.
  caller,       ///< The call's options set some of it.
};

/// What a call requests. Zero leaves a choice to the environment, then to the profile, and then to the defaults.
struct Options {
  Backend backend = Backend::automatic;
  /// The tile size, or the width of a panel of Bunch-Kaufman, QR or a band.
  Index nb = 0;
  /// The width at which an LU or QR panel stops halving its columns.
  Index ib = 0;
  /// The threads that work on the call, the calling one included. With `automatic` it is a maximum.
  int workers = 0;
  /// How many of the workers may share one task, such as an LU panel, when they have no other.
  int panel_workers = 0;
  Scheduler scheduler = Scheduler::automatic;
  /// An unsupported one selects the default. Results do not depend on it.
  RegisterBlock register_block{};
  /// The library for the vendor backend, as `dlopen` takes it, or "cusolver".
  std::string_view vendor{};
  /// How many GPUs to use, whatever the size and the profile. Zero disables them.
  std::optional<int> gpus{};
  /// Which GPUs to use, and their weights. It overrides `gpus`.
  DeviceWeights shares{};
  /// The updates that each GPU runs at once, besides its panel and its transfers.
  int streams = 0;
  /// The maximum bytes to allocate in each GPU's memory.
  Index gpu_memory = 0;
  Inversion inversion = Inversion::automatic;
  /// For `solve` only.
  Structure structure = Structure::automatic;
};

/// The plan that was executed. The backend is never `automatic`. The vendor has no NB or IB, and reports zero.
struct Plan {
  Backend backend = Backend::serial;
  /// Set where `automatic` chose the vendor. A call whose pivots it mishandles is then repeated on Tessera's kernels.
  bool verifies_pivots = false;
  Index nb = 0;
  Index ib = 0;
  int workers = 1;
  int panel_workers = 1;
  Scheduler scheduler = Scheduler::locality;
  /// Zeros select the kernels' default.
  RegisterBlock register_block{};
  /// The vendor backend's library. The text is valid until the process exits.
  std::string_view vendor{};
  PlanSource source = PlanSource::defaults;
  /// Why the plan is not the requested one or why a profile was not used, or empty. The text is valid until the process
  /// exits.
  std::string_view note{};
  /// All zeros if no GPU is used.
  DeviceWeights shares{};
  int streams = 0;
  Inversion inversion = Inversion::lu;
  Index gpu_memory = 0;
};

constexpr std::string_view to_string(Backend backend) {
  switch (backend) {
    case Backend::tiled:
      return "tiled";
    case Backend::serial:
      return "serial";
    case Backend::vendor:
      return "vendor";
    default:
      return "automatic";
  }
}

/// The inverse of `to_string`.
constexpr std::optional<Backend> parse_backend(std::string_view name) {
  for (const Backend backend : {Backend::automatic, Backend::tiled, Backend::serial, Backend::vendor}) {
    if (name == to_string(backend)) return backend;
  }
  return std::nullopt;
}

constexpr std::string_view to_string(Scheduler scheduler) {
  if (scheduler == Scheduler::automatic) return "automatic";
  if (scheduler == Scheduler::static_cyclic) return "static";
  return scheduler == Scheduler::locality ? "locality" : "priority";
}

constexpr std::string_view to_string(Inversion inversion) {
  if (inversion == Inversion::automatic) return "automatic";
  return inversion == Inversion::lu ? "lu" : "gauss_jordan";
}

constexpr std::string_view to_string(PlanSource source) {
  if (source == PlanSource::profile) return "profile";
  if (source == PlanSource::defaults) return "default";
  return source == PlanSource::caller ? "caller" : "environment";
}

}  // namespace tessera
