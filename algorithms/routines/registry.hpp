// The argument types of all routines.
#pragma once

#include <variant>

#include "algorithms/routines/band.hpp"
#include "algorithms/routines/gels.hpp"
#include "algorithms/routines/gemm.hpp"
#include "algorithms/routines/geqp3.hpp"
#include "algorithms/routines/geqrf.hpp"
#include "algorithms/routines/gesv.hpp"
#include "algorithms/routines/invert.hpp"
#include "algorithms/routines/mixed_solver.hpp"
#include "algorithms/routines/posv.hpp"
#include "algorithms/routines/potri.hpp"
#include "algorithms/routines/pstrf.hpp"
#include "algorithms/routines/symm.hpp"
#include "algorithms/routines/syr2k.hpp"
#include "algorithms/routines/syrk.hpp"
#include "algorithms/routines/sysv.hpp"
#include "algorithms/routines/tridiagonal.hpp"
#include "algorithms/routines/trmm.hpp"
#include "algorithms/routines/trtri.hpp"
#include "algorithms/routines/trtrs.hpp"

namespace tessera {

/// In the order of `Routine`, which call.cpp checks.
template <Scalar T>
using AnyArguments = std::variant<
    // clang-format off
    Potrf<T>, Potrs<T>, Posv<T>,
    Getrf<T>, Getrs<T>, Gesv<T>,
    Sytrf<T>, Sytrs<T>, Sysv<T>,
    Sytrf<T, Routine::hetrf>, Sytrs<T, Routine::hetrs>, Sysv<T, Routine::hesv>,
    MixedSolver<T, Routine::posv_mixed>, MixedSolver<T, Routine::gesv_mixed>,
    Potri<T>, Getri<T>, Invert<T>,
    Gemm<T>, Syrk<T>, Syrk<T, Routine::herk>, Trsm<T>, Trmm<T>,
    Symm<T>, Symm<T, Routine::hemm>,
    Syr2k<T>, Syr2k<T, Routine::her2k>,
    Trtri<T>,
    Trtrs<T>,
    Geqrf<T>, Orgqr<T>, Ormqr<T>,
    Geqrf<T, Routine::gelqf>, Orgqr<T, Routine::orglq>, Ormqr<T, Routine::ormlq>,
    Geqrt<T>, Gels<T>,
    Geqp3<T>, Gelsy<T>,
    BandRoutine<T, Routine::gbtrf>, BandRoutine<T, Routine::gbtrs>, BandRoutine<T, Routine::gbsv>,
    BandRoutine<T, Routine::pbtrf>, BandRoutine<T, Routine::pbtrs>, BandRoutine<T, Routine::pbsv>,
    Gtsv<T>, Ptsv<T>,
    Pstrf<T>
    // clang-format on
    >;

template <Scalar T, Routine Name>
using ArgumentsOf = std::variant_alternative_t<static_cast<std::size_t>(Name), AnyArguments<T>>;

}  // namespace tessera
