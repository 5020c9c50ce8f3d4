/// \file
/// All of Tessera but mpi.hpp and autotune.hpp.
#pragma once

#include <tessera/band.hpp>
#include <tessera/batched.hpp>
#include <tessera/blas.hpp>
#include <tessera/device.hpp>
#include <tessera/disk.hpp>
#include <tessera/factorizations.hpp>
#include <tessera/fill.hpp>
#include <tessera/format.hpp>
#include <tessera/lapack.hpp>
#include <tessera/least_squares.hpp>
#include <tessera/matrix.hpp>
#include <tessera/qr.hpp>
#include <tessera/queue.hpp>
#include <tessera/resources.hpp>
#include <tessera/solve.hpp>
#include <tessera/version.hpp>
