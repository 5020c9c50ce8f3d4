// What a routine's `call_vendor` is given.
#pragma once

#include <tuple>

#include "algorithms/dispatch/arguments.hpp"
#include "tiles/vendor/lapack.hpp"
#include "tiles/workspace.hpp"

namespace tessera {

/// Such as "dsytrf" for a real `hetrf`.
inline std::string get_vendor_routine(const Shape& shape) {
  const RoutineDescriptor& descriptor = get_descriptor(shape.routine);
  std::string name = shape.name();
  if (descriptor.vendor_name != descriptor.name)
    name.replace(name.size() - descriptor.name.size(), std::string::npos, descriptor.vendor_name);
  const bool is_real = shape.get_low_precision() == 's';
  return is_real && descriptor.name.starts_with("he") ? name.replace(1, 2, "sy") : name;
}

/// LAPACK's WORK and LWORK, with enough for any vendor's blocks.
template <Scalar T>
struct VendorWorkspace {
  explicit VendorWorkspace(Index order, Index column_count = 0)
      : size(static_cast<int>(std::min(order * std::max<Index>(192, column_count), max_order))),
        memory(Scratch::bytes<T>(size)) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory.data()); }

  int size;
  Workspace memory;
};

struct VendorContext {
  const vendor::Lapack& lapack;
  int thread_count;
  std::string routine_name;
  /// A mixed-precision solver's ITER.
  int* iterations;

  /// A matrix becomes its address and its leading dimension, and an enumerator its letter.
  void call_blas(const auto&... arguments) const {
    std::apply([this](const auto&... values) { lapack.call(routine_name, thread_count, values...); },
               std::tuple_cat(to_fortran(arguments)...));
  }

  /// Appends INFO, and returns it.
  [[nodiscard]] int call_lapack(const auto&... arguments) const {
    int info = 0;
    call_blas(arguments..., &info);
    return info;
  }

 private:
  template <class Argument>
  static auto to_fortran(const Argument& argument) {
    if constexpr (requires { argument.ld; }) {
      return std::tuple(argument.data, static_cast<int>(std::max<Index>(1, argument.ld)));
    } else if constexpr (requires { argument.memory; }) {
      return std::tuple(argument.data(), argument.size);
    } else if constexpr (requires { argument.data(); }) {
      return std::tuple(argument.data());
    } else if constexpr (std::is_enum_v<Argument>) {
      return std::tuple((std::is_same_v<Argument, Uplo> ? "LU" : "NTC")[static_cast<int>(argument)]);
    } else if constexpr (std::is_same_v<Argument, Index>) {
      return std::tuple(static_cast<int>(argument));
    } else {
      return std::tuple(argument);
    }
  }
};

}  // namespace tessera
