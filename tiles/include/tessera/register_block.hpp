/// \file
#pragma once

namespace tessera {

/// The block of a matrix that the update kernel holds in registers: some SIMD vectors high and some columns wide.
struct RegisterBlock {
  int vectors = 0;
  int cols = 0;

  bool operator==(const RegisterBlock&) const = default;
};

}  // namespace tessera
