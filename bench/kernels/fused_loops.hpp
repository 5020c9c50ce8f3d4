// GEMVER, GESUMMV and DGEMVT as chains of steps, of which any that follow each other can share a loop.
#pragma once

#include "bench/kernels/harness.hpp"

namespace tessera::kernels {

/// How two steps that follow each other are fused.
enum Fusion : autotune::Value {
  unfused,
  /// One loop over the columns, so the second finds its column in the cache.
  outer,
  /// One loop over a column's entries too.
  inner,
};

/// Column-major matrices and vectors. Vectors are padded to `ld` with zeros, which cancel the columns' padding.
struct Operands {
  explicit Operands(Index order, int max_threads);

  Index n;
  Index ld;
  double alpha = 1.25;
  double beta = -0.75;
  Array<double> a, b;
  Array<double> u1, v1, u2, v2, x, y, z, w;
  /// Temporaries, and each thread's part of w.
  Array<double> t, s, parts;
};

enum class Chain {
  gemver,   ///< B = A + u₁v₁ᵀ + u₂v₂ᵀ, x = β Bᵀy + z, w = α B x
  gesummv,  ///< x = α Aᵀy + β Bᵀy, which is the usual form for matrices stored by rows
  dgemvt,   ///< x = β Aᵀy + z, w = α A x
};

/// `fusions` has one entry per pair of adjacent steps.
void run_fused(Chain chain, Operands& operands, std::span<const autotune::Value> fusions, int threads);

/// The memory traffic per matrix entry, in values, plus a weighted count of the accesses that hit the cache.
double estimate_traffic(Chain chain, Operands& operands, std::span<const autotune::Value> fusions);

}  // namespace tessera::kernels
