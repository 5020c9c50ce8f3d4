#pragma once

#include "tiles/cpu/kernels.hpp"

namespace tessera {

/// C -= L Rᴴ in one part of C. So shallow a product is bound by the traffic on C, which the kernel traverses in storage
/// order if it is row-major.
template <Scalar T>
void subtract_shallow_product(const Packed<T>& left, const Packed<T>& right, const Tile<T>& c, Part part,
                              Index l2_bytes, WorkSharingGroup& sharing_group) {
  if (!c.row_major())
    return subtract_shallow_product(right, left, c.adjoint(), transposed(part), l2_bytes, sharing_group);
  cpu::kernels<T>().updates[0].run({&left, 1}, right, {&c, 1}, {.part = part}, l2_bytes, sharing_group);
}

template <Scalar T>
Packed<T> take_packed(Scratch& scratch, Index rows, Index cols) {
  return {scratch.take<std::byte>(Packed<T>::bytes(rows, cols)), rows, cols};
}

}  // namespace tessera
