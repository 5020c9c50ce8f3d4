// Householder QR by block columns, and the products with its Q.
#pragma once

#include "algorithms/dispatch/single_tile.hpp"

namespace tessera {

/// `a` has the reflectors as columns. Each algorithm has a second form for a shape that `fits_single_tile`.
template <Scalar T>
struct TileQr {
  /// Of a worker.
  static Index get_scratch_bytes(const Shape& shape, Index nb);

  /// A = Q R and B = Qᴴ B.
  static void factor(dag::Executor& executor, const Plan& plan, const Tile<T>& a, T* tau, const Tile<T>& b);
  static void factor(SingleTileContext& context, const Plan& plan, const Tile<T>& a, T* tau, const Tile<T>& b);

  /// C = Q C or Qᴴ C.
  static void apply_q(dag::Executor& executor, const Plan& plan, const Tile<T>& a, const T* tau, bool is_adjoint,
                      const Tile<T>& c);
  static void apply_q(SingleTileContext& context, const Plan& plan, const Tile<T>& a, const T* tau, bool is_adjoint,
                      const Tile<T>& c);

  /// A = Q I.
  static void form_q(dag::Executor& executor, const Plan& plan, const Tile<T>& a, std::span<const T> tau);
  static void form_q(SingleTileContext& context, const Plan& plan, const Tile<T>& a, std::span<const T> tau);
};

}  // namespace tessera
