// Checking MPI's return codes, which matter once the host has selected `MPI_ERRORS_RETURN`.
#pragma once

#include <mpi.h>

#include <array>
#include <stdexcept>

#include "tiles/format.hpp"

/// Calls an MPI function.
/// \throws std::runtime_error unless it succeeds
#define TESSERA_MPI(function, ...) tessera::dag::check_mpi_status(function(__VA_ARGS__), #function)

namespace tessera::dag {

inline void check_mpi_status(int status, const char* function_name) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
  int length = 0;
  if (MPI_Error_string(status, text.data(), &length) != MPI_SUCCESS) text[0] = '\0';
  throw std::runtime_error(format_text("tessera: {} failed with code {}: {}", function_name, status, text.data()));
}

}  // namespace tessera::dag
