// Running the numerical tests on GPUs, real or emulated.
//
// TESSERA_TEST_GPUS names a mode, in which every `RoutineFixture` runs on GPUs whatever backend its test asks for:
// alone, with-cpus, two-devices, capped, cusolver, device (on copies in a GPU's memory), or failures, which needs the
// emulator.
#pragma once

#include <string_view>

#include "scheduler_cfg/shape.hpp"
#include "tests/gpu/emulator/control.hpp"

namespace tessera::test {

/// Empty for the CPU.
std::string_view get_gpu_mode();

/// `options` as the mode overrides them.
Options apply_gpu_mode(Options options, const Shape& shape);

/// The bytes for a panel, its workspace and `columns` tile columns, on the emulator.
Index compute_gpu_memory_bytes(const Shape& shape, Index nb, Index columns);

/// Null on real GPUs.
emulator::Control* emulator_control();

}  // namespace tessera::test
